#!/usr/bin/env bash
# The main job from the wheel, and from `pip install git+file://...`, outside the checkout.
# Run it with `./dev run`: each new venv reuses that environment's torch and GDAL.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "$0")")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
example=$root/resources/example
labels="$example/indian_pines_labels.gpkg|layername"

run_main_job() (
    mkdir "$1" && cd "$1"
    python -m venv --without-pip venv
    # --system-site-packages would not reach the packages of an environment that is a venv itself.
    python -c 'import site; print(*site.getsitepackages(), sep="\n")' \
        >"$(echo venv/lib/python3.*/site-packages | cut -d ' ' -f 1)/environment.pth"
    venv/bin/python -m pip install -q --no-index --no-build-isolation "$2"

    venv/bin/hsimamba train "$example/indian_pines.tif" -t "$labels=training" -f code \
        --validation "$labels=validation" -m model.hsimamba --report report.html -q
    venv/bin/hsimamba classify "$example/indian_pines.tif" -m model.hsimamba -o map.tif -q
    venv/bin/python -m hsimamba_plugin assess map.tif -r "$labels=validation" -f code -q | tee log
    test -s report.html
    awk '/^overall accuracy:/ && $3 > 0.9 { is_accurate = 1 } END { exit !is_accurate }' log
    echo "The main job works from $2."
)

python -m pip wheel -q --no-deps --no-index --no-build-isolation -w . "$root"
run_main_job wheel "$work"/hsimamba-*.whl
run_main_job git "git+file://$root"
