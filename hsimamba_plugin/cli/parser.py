"""The command's argument parser. Each argument's `dest` is the API keyword that receives it."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from typing import Any

from ..core.package import __version__
from ..options import (
    AssessOptions,
    ClassifyOptions,
    ExportOptions,
    FinishOptions,
    MapOptions,
    MaskOptions,
    StackOptions,
    TrainOptions,
)
from ..options.declarations import Options, OptionType
from ..options.spelling import get_argument_name

_LABELS_HELP = "a vector file (FILE or 'FILE|layername=NAME') or a raster of class codes"
_EXIT_STATUS_HELP = (
    "Exit status: 0 success, 1 the job or some scenes failed, 2 invalid usage, 130 interrupted."
)
# The keyword arguments of `add_argument` for each option type but CHOICE.
_ARGUMENT_SETTINGS: dict[OptionType, dict[str, Any]] = {
    OptionType.BOOLEAN: {"action": BooleanOptionalAction},
    OptionType.INTEGER: {"type": int, "metavar": "N"},
    OptionType.NUMBER: {"type": float, "metavar": "X"},
    OptionType.TEXT: {"metavar": "TEXT"},
    OptionType.MODEL: {"metavar": "FILE"},
    OptionType.FILE: {"metavar": "FILE"},
    OptionType.EXTENT: {"type": float, "nargs": 4, "metavar": ("XMIN", "YMIN", "XMAX", "YMAX")},
}


def build_parser() -> ArgumentParser:
    """Return the parser of the command and its subcommands."""
    parser = ArgumentParser(
        "hsimamba", description="Classify hyperspectral images.", epilog=_EXIT_STATUS_HELP
    )
    parser.add_argument("--version", action="version", version=f"hsimamba {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments, summary in (
        ("train", _add_train_arguments, "train and assess a model, and optionally map the image"),
        ("classify", _add_classify_arguments, "classify one or more images with a model"),
        ("finish", _add_finish_arguments, "correct, merge and sieve a class map, and export it"),
        ("assess", _add_assess_arguments, "assess a class map against reference labels"),
        ("import", _add_import_arguments, "convert a sensor product to a GeoTIFF with wavelengths"),
        ("stack", _add_stack_arguments, "stack band files, dates and heights in a virtual raster"),
        ("spectra", _add_spectra_arguments, "export labelled spectra to a spectral library"),
        ("info", _add_info_arguments, "describe a model, an image, a label file or a product"),
    ):
        # Omitted options are not passed to the API, so its defaults apply.
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_EXIT_STATUS_HELP,
            argument_default=SUPPRESS,
        )
        add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print the results as JSON")
        subparser.add_argument("-q", "--quiet", action="store_true", help="log only warnings")
        subparser.add_argument("-v", "--verbose", action="store_true", help="also log each step")
    return parser


def _add_train_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images", nargs="+", metavar="IMAGE", help="one image, or several for one model"
    )
    parser.add_argument(
        "-t",
        "--training",
        action="append",
        default=None,
        metavar="LABELS",
        help=f"{_LABELS_HELP}; repeat it to give each image its own labels",
    )
    parser.add_argument(
        "--training-library", metavar="FILE", help="labelled spectra, with or without --training"
    )
    parser.add_argument(
        "--library-field", metavar="NAME", help="the library's class field (default: --field)"
    )
    _add_field_argument(parser)
    parser.add_argument(
        "-m", "--model", required=True, metavar="FILE", help="the .hsimamba file to write"
    )
    _add_name_field_argument(parser)
    parser.add_argument(
        "--validation", metavar="LABELS", help="independent labels, used only to measure accuracy"
    )
    parser.add_argument(
        "--validation-field", metavar="NAME", help="their class field (default: --field)"
    )
    _add_report_arguments(parser)
    map_group = parser.add_argument_group("map")
    map_group.add_argument(
        "--map", dest="classmap", metavar="TIF", help="also classify the first image"
    )
    _add_map_arguments(map_group, MapOptions)
    _add_mask_arguments(
        parser, help="exclude pixels where this raster is 0 or nodata, or has the mask values"
    )
    _add_option_arguments(parser.add_argument_group("training"), TrainOptions, exclude=MapOptions)


def _add_classify_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("-m", "--model", required=True, metavar="FILE", help="a .hsimamba file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help="a directory, which receives NAME_map.tif per image; or a .tif file for one image",
    )
    parser.add_argument(
        "--resume",
        action=BooleanOptionalAction,
        help="skip scenes already classified with this model and these options (default: on)",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://HOST:8786"
    )
    _add_map_arguments(parser.add_argument_group("map"), ClassifyOptions)
    _add_mask_arguments(
        parser,
        action="append",
        help="as in train; repeat it, or give a directory, to match a mask to each image by name",
    )


def _add_finish_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("classmap", metavar="MAP", help="any raster of class codes")
    parser.add_argument("-o", "--output", required=True, metavar="TIF", help="the map to write")
    parser.add_argument("--corrections", metavar="FILE", help="polygons with the correct class")
    _add_field_argument(parser)
    _add_option_arguments(parser, FinishOptions)
    parser.add_argument(
        "--polygons", metavar="FILE", help="write the map as polygons, such as to a GeoPackage"
    )
    parser.add_argument(
        "--areas", metavar="CSV", help="write each class's area in hectares, before and after"
    )
    parser.add_argument(
        "--zones", metavar="FILE", help="districts or parcels by which to divide the area table"
    )
    parser.add_argument("--zone-field", metavar="NAME", help="the field with the zones' names")


def _add_assess_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("classmap", metavar="MAP", help="any raster of class codes")
    parser.add_argument("-r", "--reference", required=True, metavar="LABELS", help=_LABELS_HELP)
    _add_field_argument(parser)
    _add_option_arguments(parser, AssessOptions)
    _add_report_arguments(parser)


def _add_import_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "product",
        metavar="PRODUCT",
        help="a file or the archive of an EnMAP, PRISMA, EMIT, DESIS, NEON or Tanager product",
    )
    parser.add_argument("-o", "--output", required=True, metavar="TIF", help="the image to write")
    parser.add_argument("--output-mask", metavar="TIF", help="also write the product's cloud mask")


def _add_stack_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="rasters, or the directory, archive or metadata of a Sentinel-2 or Landsat product",
    )
    parser.add_argument("-o", "--output", required=True, metavar="VRT", help="the stack to write")
    _add_option_arguments(parser, StackOptions)


def _add_spectra_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE")
    parser.add_argument(
        "-t", "--training", dest="labels", required=True, metavar="LABELS", help=_LABELS_HELP
    )
    _add_field_argument(parser)
    _add_name_field_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="the .sli, .gpkg or .csv file to write",
    )
    _add_option_arguments(parser, ExportOptions)


def _add_info_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE")


def _add_field_argument(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--field", metavar="NAME", help="a vector file's class field")


def _add_name_field_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--name-field", metavar="NAME", help="the field with names for integer classes"
    )


def _add_report_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("report")
    group.add_argument("--report", metavar="HTML", help="write the accuracy report")
    group.add_argument("--report-json", metavar="JSON", help="write the report's data")
    group.add_argument("--matrix", metavar="CSV", help="write the confusion matrix")


def _add_mask_arguments(parser: ArgumentParser, **mask_settings: Any) -> None:
    group = parser.add_argument_group("mask")
    group.add_argument("--mask", metavar="RASTER", **mask_settings)
    _add_option_arguments(group, MaskOptions)
    group.add_argument(
        "--mask-polygons", metavar="FILE", help="the study area, to which maps are cropped"
    )


def _add_map_arguments(group: Any, option_class: type[Options]) -> None:
    group.add_argument("--confidence", action="store_true", help="also write MAP_confidence.tif")
    group.add_argument(
        "--probabilities", action="store_true", help="also write MAP_probabilities.tif"
    )
    group.add_argument(
        "--score",
        action="store_true",
        help="also write MAP_score.tif: the similarity to the trained classes",
    )
    _add_option_arguments(group, option_class)


def _add_option_arguments(
    group: Any, option_class: type[Options], exclude: type[Options] = Options
) -> None:
    """Add a flag for each option of `option_class` that `exclude` does not also declare."""
    for name, (default, spec) in option_class.get_declarations().items():
        if name in exclude.get_declarations():
            continue
        settings = (
            {"choices": list(spec.choices)} if spec.choices else _ARGUMENT_SETTINGS[spec.kind]
        )
        help_text = f"{spec.title}{_format_default(default)}. {spec.help}"
        group.add_argument(get_argument_name(name), help=help_text, **settings)


def _format_default(default: Any) -> str:
    if default in (None, ""):
        return ""
    if isinstance(default, bool):
        default = "on" if default else "off"
    return f" (default: {default})"
