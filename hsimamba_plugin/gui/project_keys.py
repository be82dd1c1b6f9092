"""The keys under which the dock stores its state in the QGIS project.

Users' project files contain these strings, so the values must never change. The names may.
"""

from enum import StrEnum

PROJECT_SCOPE = "hsimamba"


class ProjectKey(StrEnum):
    """A project entry that holds text. A name that ends in `_LAYER` holds a layer id."""

    # The Train page.
    IMAGE_LAYER = "image"
    ROI_LAYER = "rois"
    CLASS_FIELD = "field"
    CURRENT_CLASS = "class"
    EXCLUDED_BANDS = "exclude"
    LEGEND_PATH = "legend"
    # The Finish page.
    CLASS_MAP_LAYER = "map"
    CORRECTION_LAYER = "corrections"
    ZONE_LAYER = "zones"
    MERGE_RULES = "merge"
    MIN_AREA = "min_area"  # hectares
    PROTECTED_CLASSES = "keep"
    # The Validate page.
    VALIDATION_MAP_LAYER = "validated"
    SAMPLE_LAYER = "sample"
    HIDDEN_LAYERS = "concealed"  # one layer id per line


class DockOption(StrEnum):
    """A project entry that holds an integer."""

    WAND_TOLERANCE = "tolerance"  # percent
    LIVE_PREVIEW = "preview"  # 0 or 1
    SHOW_CONFIDENCE = "confidence"  # 0 or 1
    DETAIL = "detail"  # index into the choices of the training option `detail`
    OTHER_CLASS = "other"  # 0 or 1
    OTHER_THRESHOLD = "threshold"  # percent


OPTION_DEFAULTS = {
    DockOption.WAND_TOLERANCE: 30,
    DockOption.LIVE_PREVIEW: 1,
    DockOption.SHOW_CONFIDENCE: 0,
    DockOption.DETAIL: 0,
    DockOption.OTHER_CLASS: 0,
    DockOption.OTHER_THRESHOLD: 50,
}
