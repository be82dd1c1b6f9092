"""Runs a subcommand through the API, prints its results and returns an exit status."""

import glob
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from importlib import import_module
from typing import Any

from ..core.errors import Cancelled, UserError
from ..core.feedback import Feedback
from .parser import build_parser
from .terminal import TerminalFeedback

_EXIT_SUCCESS = 0
_EXIT_FAILURE = 1
_EXIT_INTERRUPTED = 130
_REPORT_KEYWORDS = ("report", "report_json", "matrix")
# The output paths that each subcommand includes in its results.
_OUTPUT_KEYWORDS = {
    "train": ("model", "classmap", *_REPORT_KEYWORDS),
    "assess": _REPORT_KEYWORDS,
    "import": ("output", "output_mask"),
    "stack": ("output",),
    "spectra": ("output",),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Args:
        argv: The arguments after the program's name. None reads `sys.argv`.

    Returns:
        The exit status: 0 for success, 1 if the job or a scene failed, 130 if interrupted.
    """
    parser = build_parser()
    arguments = vars(parser.parse_args(argv))
    command = arguments.pop("command")
    if command == "train" and not (arguments["training"] or "training_library" in arguments):
        parser.error("train needs --training or --training-library")
    if sys.platform == "win32":  # Windows shells do not expand wildcards
        for keyword in ("images", "inputs", "mask"):
            if isinstance(arguments.get(keyword), list):
                arguments[keyword] = _expand_wildcards(arguments[keyword])
    print_json = arguments.pop("json", False)
    feedback = TerminalFeedback(
        command, quiet=arguments.pop("quiet", False), verbose=arguments.pop("verbose", False)
    )
    try:
        with feedback:
            results = _run_command(command, arguments, feedback)
    except UserError as error:
        print(f"hsimamba: {feedback.format_error(error)}", file=sys.stderr)
        return _EXIT_FAILURE
    except (Cancelled, KeyboardInterrupt):
        print("hsimamba: Interrupted. Incomplete outputs were removed.", file=sys.stderr)
        return _EXIT_INTERRUPTED

    if print_json:
        print(json.dumps(results, indent=2))
    elif command == "classify":
        _print_lines(scene["maps"]["classes"] for scene in results["scenes"] if scene["maps"])
    else:
        _print_lines(_format_results(results))
    if command == "classify":
        return _report_batch(results["scenes"], feedback)
    return _EXIT_SUCCESS


def _run_command(command: str, arguments: dict[str, Any], feedback: Feedback) -> dict[str, Any]:
    """Call the subcommand's API function, and return its results as JSON values."""
    if command == "train" or (command == "classify" and not arguments.get("scheduler")):
        from ..runtime.client import get_default_engine

        # Start the engine first, so that it loads while this process imports GDAL and the API.
        get_default_engine(training=command == "train")
    _check_gdal_bindings()
    from .. import api

    results: dict[str, Any] = {}
    match command:
        case "train":
            results = asdict(api.train(**arguments, feedback=feedback))
        case "classify":
            outcomes = api.classify_many(**arguments, feedback=feedback)
            results = {"scenes": [asdict(outcome) for outcome in outcomes]}
        case "finish":
            results = asdict(api.finish(**arguments, feedback=feedback))
        case "assess":
            results = asdict(api.assess(**arguments, feedback=feedback))
        case "import":
            api.import_product(**arguments, feedback=feedback)
        case "stack":
            api.stack(**arguments, feedback=feedback)
        case "spectra":
            results = {"spectra": api.export_spectra(**arguments, feedback=feedback)}
        case "info":
            results = api.info(**arguments)
    output_keywords = _OUTPUT_KEYWORDS.get(command, ())
    return results | {name: arguments[name] for name in output_keywords if name in arguments}


def _expand_wildcards(patterns: list[str]) -> list[str]:
    """Return the matching paths. A pattern that is an existing path or has no match is kept."""
    paths = []
    for pattern in patterns:
        matches = [] if os.path.exists(pattern) else sorted(glob.glob(pattern))
        paths += matches or [pattern]
    return paths


def _check_gdal_bindings() -> None:
    try:
        import_module("osgeo.gdal_array")
    except ImportError as error:
        raise UserError(
            f"GDAL's Python bindings are missing or are incompatible with this numpy ({error}). "
            "Install them with `conda install -c conda-forge gdal`, or with `apt install "
            "python3-gdal` and a venv created with --system-site-packages."
        ) from error


def _report_batch(scenes: list[dict[str, Any]], feedback: Feedback) -> int:
    """Log the totals and each failure of a batch, and return the exit status."""
    status_counts = Counter(scene["status"] for scene in scenes)
    sys.stdout.flush()
    if len(scenes) > 1:
        statuses = ("classified", "skipped", "failed")
        feedback.info(", ".join(f"{status_counts[status]} {status}" for status in statuses) + ".")
        misfit_count = sum(not scene["fit"]["fits"] for scene in scenes if scene["fit"])
        if misfit_count:
            feedback.warn(
                f"The model does not fit {misfit_count} of the images: see the summary table."
            )
    for scene in scenes:
        if scene["error"]:
            print(f"hsimamba: {scene['image']} failed: {scene['error']}", file=sys.stderr)
    return _EXIT_FAILURE if status_counts["failed"] else _EXIT_SUCCESS


def _print_lines(lines: Iterable[str]) -> None:
    """Print `lines`, escaping the characters of class and file names that stdout cannot encode."""
    encoding = sys.stdout.encoding
    for line in lines:
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def _format_results(results: dict[str, Any], indent: str = "") -> Iterator[str]:
    """Yield a "key: value" line per result. Dicts are nested, and a list of dicts is a table."""
    for key, value in results.items():
        title = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, dict):
            yield title
            yield from _format_results(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield title
            for row in value:
                yield f"{indent}  " + "  ".join(map(_format_value, row.values()))
        else:
            yield f"{title} {_format_value(value)}"


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    if isinstance(value, float):
        return str(round(value, 4))
    return "none" if value is None else str(value)
