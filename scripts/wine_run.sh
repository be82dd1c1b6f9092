#!/usr/bin/env bash
# Sets the engine up and runs it with a real Windows Python, under Wine.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "$0")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hsimamba-dev/windows
work=$(mktemp -d)
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree=;mshtml='
trap 'wineserver -k || true; rm -rf "$work"' EXIT

if ! type wine &>/dev/null; then
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=600)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update && "${apt[@]}" install --no-install-recommends wine wine64
fi

if [[ ! -e $cache/ready ]]; then
    rm -rf "$cache"
    # The version in QGIS's installers.
    micromamba create -qy -p "$cache/python" --platform win-64 --override-channels -c conda-forge python=3.12
    mv "$cache/python/DLLs/_wmi.pyd" "$cache"  # Wine's WMI hangs it
    download=(python3 -m pip download -q --platform win_amd64 --python-version 3.12 --only-binary=:all: -d "$cache/wheels")
    # pip would take torch's Linux dependencies. Later safetensors use a call that this Wine lacks.
    "${download[@]}" --no-deps torch
    "${download[@]}" numpy spectral safetensors==0.4.2 filelock fsspec jinja2 networkx setuptools sympy typing-extensions
    python3 -m zipfile -e "$cache"/wheels/numpy-*.whl "$cache/python/Lib/site-packages"  # QGIS has it
    touch "$cache/ready"
fi

wineboot --init &>/dev/null
wine reg add 'HKCU\Software\Wine' /v Version /d win10 /f &>/dev/null
qgis="$WINEPREFIX/drive_c/Program Files/QGIS 3.44.7"
mkdir -p "$qgis/apps"
cp -r "$cache/python" "$qgis/apps/Python312"
plugins="$WINEPREFIX/drive_c/Zoë Müller/plugins"
python3 -m zipfile -e "$(python3 "$root/build.py" "$work")" "$plugins"
cp -r "$root/tests/support" "$root/tests/platforms/on_windows.py" "$plugins"

run_under_wine() {
    env -u PYTHONPATH -u PYTHONHOME -u PIP_FIND_LINKS LC_ALL=C.UTF-8 PYTHONUTF8=1 KMP_AFFINITY=disabled \
        timeout 900 wine "$1/apps/Python312/python.exe" "$plugins/on_windows.py" "${@:2}" </dev/null 2>&1 | cat
}
run_under_wine "$qgis" first "Z:$cache/wheels"
mv "$qgis" "${qgis%7}8"
run_under_wine "${qgis%7}8" upgraded
echo "It works under Wine."
