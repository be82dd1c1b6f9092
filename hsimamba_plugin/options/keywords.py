"""Conversion of the API's keyword arguments to options."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ..core.errors import UserError
from ..geo.grid.grid import Extent
from .declarations import Options, OptionType

OptionsT = TypeVar("OptionsT", bound=Options)


def build_options(option_class: type[OptionsT], keywords: Mapping[str, Any]) -> OptionsT:
    """Return an instance of `option_class`, with each keyword converted to its option's type.

    Args:
        option_class: The class to instantiate.
        keywords: Values by API keyword. Those that `option_class` does not declare are ignored.

    Raises:
        UserError: If a value is invalid.
    """
    values = {}
    for name, (default, spec) in option_class.get_declarations().items():
        value = keywords.get(name, default)
        if spec.kind in (OptionType.MODEL, OptionType.FILE):
            value = os.path.expanduser(value) if value else None
        elif spec.kind is OptionType.NUMBER and value is not None:
            value = float(value)
        elif spec.kind is OptionType.TEXT:
            value = _format_text_value(value)
        elif spec.kind is OptionType.EXTENT and value is not None:
            value = _build_extent(value)
        values[name] = value
    return option_class(**values)


def _format_text_value(value: Any) -> str:
    """Convert a number, a list, a path or a dict of classes to the syntax of a text option."""
    if isinstance(value, Mapping):
        return "; ".join(
            f"{_format_text_value(source)} = {_format_text_value(target)}"
            for source, target in value.items()
        )
    return "" if value is None else ", ".join(map(str, np.ravel(value)))


def _build_extent(bounds: Iterable[float]) -> Extent:
    xmin, ymin, xmax, ymax = map(float, bounds)
    if not (xmin < xmax and ymin < ymax):
        raise UserError(
            "The extent is empty. Specify it in the order xmin, ymin, xmax, ymax.",
            options={"extent": [xmin, ymin, xmax, ymax]},
        )
    return Extent(xmin, ymin, xmax, ymax)
