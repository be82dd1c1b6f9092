"""The dock's wording of errors, which names each option by the label of its control."""

from typing import Any

from ..core.errors import UserError
from ..processing.progress import ERROR_HINTS

# The label of each control, by the API keyword of the option that it sets.
OPTION_LABELS = {
    "image": "Image",
    "exclude_bands": "Leave out",
    "training": "ROIs",
    "field": "Class field",
    "legend": "Legend",
    "detail": "Detail",
    "other_class": "Other",
    "classmap": "Map",
    "corrections": "Correct to",
    "merge": "Merge",
    "min_area": "Minimum",
    "keep": "But keep",
    "zones": "Zones",
    "reference": "Points",
    "margin": "Precision",
}


def format_option(name: str, value: Any) -> str:
    """Return an option as the dock spells it, such as `Leave out ">900 nm"`.

    The result is empty if the dock has no control for the option, as the user cannot change it.

    Args:
        name: The option's API keyword.
        value: Its value, or None if it is unset.
    """
    if name not in OPTION_LABELS:
        return ""
    label = OPTION_LABELS[name]
    return label if value is None or isinstance(value, bool) else f'{label} "{value}"'


def format_error(error: UserError) -> str:
    """Return the message of `error`, with its options and its hint in the dock's wording."""
    return error.format_message(ERROR_HINTS, format_option)
