"""The command that repeats a run, in the syntax of the interface that started it."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from ..core.feedback import Interface
from .jobs import OPTION_SPECS
from .spelling import get_argument_name, get_keyword, to_list


def build_rerun_command(
    algorithm: str, settings: Mapping[str, Any], interface: Interface
) -> list[str] | str:
    """Return the command that repeats a run.

    Args:
        algorithm: The name of the Processing algorithm: train, trainandclassify or assess.
        settings: The value of each Processing parameter.
        interface: The interface whose syntax to use.

    Returns:
        The arguments of a command line, or a Python expression.
    """
    if interface is Interface.PROCESSING:
        assignments = [
            f"{name}={item}" for name, value in settings.items() for item in to_list(value)
        ]
        return [_get_qgis_process_name(), "run", f"hsimamba:{algorithm}", "--", *assignments]

    job = "assess" if algorithm == "assess" else "train"
    inputs, keywords = _convert_to_api_arguments(algorithm, settings)
    if job == "train":
        keywords = {"training": None, "model": "model.hsimamba"} | keywords
    if interface is Interface.PYTHON:
        arguments = [repr(inputs), *(f"{name}={value!r}" for name, value in keywords.items())]
        return f"api.{job}({', '.join(arguments)})"
    return _build_command_line(job, inputs, keywords)


def _convert_to_api_arguments(
    algorithm: str, settings: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return the first positional argument (the images or the map), and the keyword arguments."""
    keywords = {
        get_keyword(name, algorithm): value for name, value in settings.items() if name != "INPUT"
    }
    inputs = settings["INPUT"]
    if "extra_inputs" in keywords:
        inputs = [inputs, *keywords.pop("extra_inputs")]
    if "extra_training" in keywords:
        keywords["training"] = [keywords["training"], *keywords.pop("extra_training")]
    for name, spec in OPTION_SPECS.items():
        if spec.choices and name in keywords:
            keywords[name] = list(spec.choices)[keywords[name]]
    if "extent" in keywords:
        xmin, xmax, ymin, ymax = map(float, keywords["extent"].split(","))
        keywords["extent"] = (xmin, ymin, xmax, ymax)
    return inputs, keywords


def _build_command_line(job: str, inputs: Any, keywords: Mapping[str, Any]) -> list[str]:
    arguments = ["hsimamba", job]
    for path in to_list(inputs):
        arguments.append(f"./{path}" if path.startswith("-") else path)  # or it parses as a flag
    for keyword, value in keywords.items():
        flag = get_argument_name(keyword, job)
        if keyword == "extent":
            arguments += [flag, *map(str, value)]
        elif value is not None:
            arguments += [flag if item is True else f"{flag}={item}" for item in to_list(value)]
    return arguments


def _get_qgis_process_name() -> str:
    """Return the program's name, to which OSGeo4W appends its package: qgis_process-qgis-ltr."""
    package = PurePath(os.environ.get("QGIS_PREFIX_PATH", "")).name
    return f"qgis_process-{package}" if "OSGEO4W_ROOT" in os.environ and package else "qgis_process"
