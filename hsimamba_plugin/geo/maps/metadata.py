"""The GeoTIFF metadata items in which a class map stores its legend and training history.

All keys are in users' files, so they must not change.
"""

import json
from collections.abc import Iterable

from ...core.sources import Category
from ...legend.colors import to_hex_color, to_rgb
from ...modelcard import ClassInfo

# The code that marks unclassified pixels.
UNCLASSIFIED_KEY = "HSIMAMBA_UNCLASSIFIED"
# A JSON object with the model's auto-assigned codes and training footprints, under the same keys as
# in its card, and with the two keys below.
TRAINING_KEY = "HSIMAMBA_TRAINING"
# The code of the model's "Other" class.
OTHER_CLASS_KEY = "other_class"
# A list of [former code, former name, current code], one for each class that `finish` merged.
MERGED_CLASSES_KEY = "merged"


def serialize_classes(classes: Iterable[ClassInfo]) -> str:
    """Return `classes` as the JSON value of the item HSIMAMBA_CLASSES."""
    entries = [{"code": info.code, "name": info.name, "color": info.color} for info in classes]
    return json.dumps(entries, ensure_ascii=False)


def deserialize_classes(text: str | None) -> list[Category]:
    """Return the classes in `text` from `serialize_classes`; none if it is missing or invalid."""
    try:
        return [
            Category(int(entry["code"]), str(entry["name"]), to_hex_color(to_rgb(entry["color"])))
            for entry in json.loads(text or "[]")
        ]
    except (ValueError, KeyError, TypeError):
        return []
