#!/usr/bin/env bash
# Trains models/indian_pines.hsimamba on the example, with default settings.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

example=$PWD/resources/example
exec ./dev process run hsimamba:train -- INPUT="$example/indian_pines.tif" CLASS_FIELD=code \
    TRAINING="$example/indian_pines_labels.gpkg|layername=training" \
    VALIDATION="$example/indian_pines_labels.gpkg|layername=validation" \
    DEVICE=1 OUTPUT_MODEL="$PWD/models/indian_pines.hsimamba"
