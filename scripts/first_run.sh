#!/usr/bin/env bash
# A new user's first run: the zip, a clean profile, and Debian's QGIS, which has no torch.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "$0")")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

profile=$work/profiles/default
mkdir -p "$profile/QGIS" "$profile/python/plugins"
cp "$root/scripts/profile.ini" "$profile/QGIS/QGIS3.ini"
python3 -m zipfile -e "$(python3 "$root/build.py" "$work")" "$profile/python/plugins"

run_algorithm() {
    env -u PYTHONPATH -u PYTHONDONTWRITEBYTECODE -u QGIS_PLUGINPATH -u HSIMAMBA_PYTHON \
        PATH=/usr/bin:/bin QT_QPA_PLATFORM=offscreen QGIS_CUSTOM_CONFIG_PATH="$work" \
        qgis_process.bin run "$@"
}

run_algorithm hsimamba:example -- FOLDER="$work"
job=(hsimamba:trainandclassify -- INPUT=indian_pines.tif CLASS_FIELD=code OUTPUT=map.tif
    "TRAINING=indian_pines_labels.gpkg|layername=training"
    "VALIDATION=indian_pines_labels.gpkg|layername=validation")

if run_algorithm "${job[@]}" &>log || ! grep "not set up yet.*hsimamba:setup" log || grep Traceback log; then
    cat log
    echo "Without an engine, the algorithm must say how to set one up." >&2
    exit 1
fi

run_algorithm hsimamba:setup -- INSTALL=1
run_algorithm "${job[@]}" | tee log
test -s map.tif
awk '$1 == "OVERALL_ACCURACY:" && $2 > 0.8 { is_accurate = 1 } END { exit !is_accurate }' log
echo "The first run works."
