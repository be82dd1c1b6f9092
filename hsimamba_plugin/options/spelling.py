"""How Processing and the command spell an option, given its API keyword and its value."""

import shlex
from typing import Any

from ..geo.grid.grid import Extent
from .jobs import OPTION_SPECS

# The Processing parameters whose name is not the keyword in upper case.
_PARAMETER_NAMES = {
    "image": "INPUT",
    "images": "INPUT",
    "product": "INPUT",
    "classmap": "INPUT",
    "labels": "TRAINING",
    "field": "CLASS_FIELD",
    "confidence": "OUTPUT_CONFIDENCE",
    "probabilities": "OUTPUT_PROBABILITIES",
    "score": "OUTPUT_SCORE",
    "report": "OUTPUT_REPORT",
    "report_json": "OUTPUT_JSON",
    "matrix": "OUTPUT_MATRIX",
    "polygons": "OUTPUT_POLYGONS",
    "areas": "OUTPUT_AREAS",
}
# Training writes the model and the map, which the other algorithms read.
_TRAINING_ALGORITHMS = ("train", "trainandclassify")
_TRAINING_PARAMETER_NAMES = {"model": "OUTPUT_MODEL", "classmap": "OUTPUT"}

# The command's arguments that are not a flag named after the keyword. Positionals are upper case.
_ARGUMENT_NAMES = {
    "image": "IMAGE",
    "images": "IMAGE",
    "product": "PRODUCT",
    "inputs": "INPUT",
    "path": "FILE",
    "classmap": "MAP",
    "labels": "--training",
}


def get_parameter_name(keyword: str, algorithm: str) -> str:
    """Return the Processing parameter for an API `keyword`, in the algorithm named `algorithm`."""
    if algorithm in _TRAINING_ALGORITHMS and keyword in _TRAINING_PARAMETER_NAMES:
        return _TRAINING_PARAMETER_NAMES[keyword]
    return _PARAMETER_NAMES.get(keyword, keyword.upper())


def get_keyword(parameter_name: str, algorithm: str) -> str:
    """Return the API keyword for a Processing parameter. This inverts `get_parameter_name`.

    Args:
        parameter_name: Any parameter but INPUT, which has several keywords.
        algorithm: The name of the algorithm.
    """
    # `training` comes first because `labels` is a second keyword for TRAINING.
    for keyword in ("training", *_TRAINING_PARAMETER_NAMES, *_PARAMETER_NAMES):
        if get_parameter_name(keyword, algorithm) == parameter_name:
            return keyword
    return parameter_name.removesuffix("_RASTER").lower()


def get_argument_name(keyword: str, command: str = "") -> str:
    """Return the flag or positional argument for an API `keyword`, in the subcommand `command`."""
    if keyword == "classmap" and command == "train":
        return "--map"
    return _ARGUMENT_NAMES.get(keyword, f"--{keyword.replace('_', '-')}")


def to_parameter_value(keyword: str, value: Any) -> Any:
    """Convert the `value` of the option `keyword` to the form that Processing accepts.

    A choice becomes its index, and an extent becomes "xmin,xmax,ymin,ymax" with its CRS. Any other
    value, including an invalid choice, is unchanged.
    """
    if keyword == "extent" and isinstance(value, Extent | list | tuple):
        extent = value if isinstance(value, Extent) else Extent(*value)
        crs_suffix = f" [WKT:{extent.crs}]" if extent.crs else ""
        return f"{extent.xmin},{extent.xmax},{extent.ymin},{extent.ymax}{crs_suffix}"
    choices = list(OPTION_SPECS[keyword].choices) if keyword in OPTION_SPECS else []
    return choices.index(value) if value in choices else value


def format_parameter(parameter_name: str, keyword: str, value: Any) -> str:
    """Return an option as qgis_process spells it, such as `PATCH_SIZE=9`.

    Args:
        parameter_name: The name of the Processing parameter.
        keyword: The option's API keyword.
        value: The value as the API takes it. With None, the result is the name alone.
    """
    if value is None:
        return parameter_name
    value = to_parameter_value(keyword, value)
    if isinstance(value, bool):
        return f"{parameter_name}={str(value).lower()}"
    return " ".join(f"{parameter_name}={_quote_value(item)}" for item in to_list(value))


def format_argument(keyword: str, value: Any, command: str) -> str:
    """Return an option as the command spells it, such as `--patch-size 9`.

    Args:
        keyword: The option's API keyword.
        value: The value as the API takes it. With None, the result is the flag alone.
        command: The name of the subcommand.
    """
    name = get_argument_name(keyword, command)
    if value is None or value is True:
        return name
    if value is False:
        return name.replace("--", "--no-", 1)
    words = [_quote_value(item) for item in to_list(value)]
    if keyword == "extent" or not name.startswith("--"):
        return " ".join([name, *words])
    return " ".join(f"{name} {word}" for word in words)  # the flag is repeated for each value


def to_list(value: Any) -> list[Any]:
    """Return the items of a list or tuple, or a list that holds any other `value`."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _quote_value(value: Any) -> str:
    return shlex.quote(str(value))
