"""The public names of version 0.1.0, which users' scripts and Processing models depend on.

Most are generated from dataclass fields, so renaming a field would change them silently. New names
may be added to these lists, but none may be renamed, removed or reordered.
"""

import argparse
import inspect
import re

import pytest

from hsimamba_plugin import api
from hsimamba_plugin.cli.parser import build_parser
from hsimamba_plugin.options.jobs import OPTION_SPECS
from hsimamba_plugin.options.spelling import get_argument_name, get_parameter_name

MASK_PARAMETERS = "MASK MASK_VALUES MASK_BUFFER MASK_POLYGONS"
TRAINING_PARAMETERS = f"""INPUT TRAINING CLASS_FIELD VALIDATION VALIDATION_FIELD TRAINING_LIBRARY
    LIBRARY_FIELD {MASK_PARAMETERS} TRAINING_RASTER VALIDATION_RASTER NAME_FIELD EXTRA_INPUTS
    EXTRA_TRAINING DETAIL OTHER_CLASS OTHER_THRESHOLD ARCHITECTURE FOLDS SEED DEVICE PATCH_SIZE
    EPOCHS EXCLUDE_BANDS BASE_MODEL LEGEND"""
MAP_DESTINATIONS = "OUTPUT OUTPUT_CONFIDENCE OUTPUT_SCORE OUTPUT_PROBABILITIES"
REPORT_DESTINATIONS = "OUTPUT_REPORT OUTPUT_JSON OUTPUT_MATRIX"
SCORES = "OVERALL_ACCURACY AVERAGE_ACCURACY KAPPA"
# Each algorithm's input parameters, destination parameters and other outputs.
ALGORITHM_NAMES = {
    "trainandclassify": (
        f"{TRAINING_PARAMETERS} EXTENT MIN_CONFIDENCE",
        f"{MAP_DESTINATIONS} OUTPUT_MODEL {REPORT_DESTINATIONS}",
        SCORES,
    ),
    "train": (TRAINING_PARAMETERS, f"OUTPUT_MODEL {REPORT_DESTINATIONS}", SCORES),
    "classify": (
        f"INPUT MODEL {MASK_PARAMETERS} EXTENT MIN_CONFIDENCE DEVICE ADAPT OTHER_THRESHOLD",
        f"{MAP_DESTINATIONS} OUTPUT_SUMMARY",
        "CLASS_NAMES FITS EXPLAINED",
    ),
    "finish": (
        "INPUT CORRECTIONS CLASS_FIELD MERGE MIN_AREA KEEP ZONES ZONE_FIELD",
        "OUTPUT OUTPUT_POLYGONS OUTPUT_AREAS",
        "",
    ),
    "suggest": (f"INPUT MODEL TRAINING {MASK_PARAMETERS} COUNT", "OUTPUT", ""),
    "assess": ("INPUT REFERENCE CLASS_FIELD REFERENCE_RASTER PAIRS", REPORT_DESTINATIONS, SCORES),
    "samplepoints": ("INPUT COUNT", "OUTPUT", ""),
    "importproduct": ("INPUT", "OUTPUT OUTPUT_MASK", ""),
    "stack": ("INPUTS SENSOR RESOLUTION", "OUTPUT", ""),
    "exportspectra": ("INPUT TRAINING CLASS_FIELD TRAINING_RASTER EACH_PIXEL", "OUTPUT", "SPECTRA"),
    "setup": ("INSTALL PYTHON WHEELS", "", "READY DIAGNOSIS"),
    "example": ("", "FOLDER", "IMAGE TRAINING VALIDATION"),
}
# Processing takes a choice by its index.
CHOICES = {
    "detail": ["automatic", "fine", "medium", "coarse"],
    "architecture": ["default", "published"],
    "device": ["auto", "cpu", "gpu"],
    "sensor": ["auto", "sentinel2", "landsat8", "landsat7", "landsat5"],
}

COMMON_FLAGS = "-h --help --json -q --quiet -v --verbose"
MAP_FLAGS = "--confidence --probabilities --score --extent --min-confidence --device"
MASK_FLAGS = "--mask --mask-values --mask-buffer --mask-polygons"
REPORT_FLAGS = "--report --report-json --matrix"
COMMAND_ARGUMENTS = {
    "train": f"""IMAGE -t --training --training-library --library-field -f --field -m --model
        --name-field --validation --validation-field {REPORT_FLAGS} --map {MAP_FLAGS} {MASK_FLAGS}
        --detail --other-class --no-other-class --other-threshold --architecture --folds --seed
        --patch-size --epochs --exclude-bands --base-model --legend""",
    "classify": f"""IMAGE -m --model -o --output --resume --no-resume --scheduler {MAP_FLAGS}
        --adapt --no-adapt --other-threshold {MASK_FLAGS}""",
    "finish": """MAP -o --output --corrections -f --field --merge --min-area --keep --polygons
        --areas --zones --zone-field""",
    "assess": f"MAP -r --reference -f --field --pairs {REPORT_FLAGS}",
    "import": "PRODUCT -o --output --output-mask",
    "stack": "INPUT -o --output --sensor --resolution",
    "spectra": """IMAGE -t --training -f --field --name-field -o --output --each-pixel
        --no-each-pixel""",
    "info": "FILE",
}

# The parameters of each function, and the fields of each result.
API_SIGNATURES = {
    "train": """images training model field name_field training_library library_field validation
        validation_field mask mask_polygons report report_json matrix classmap confidence
        probabilities score feedback detail other_class other_threshold architecture folds seed
        device patch_size epochs exclude_bands base_model legend extent min_confidence mask_values
        mask_buffer""",
    "classify": "image model output options",
    "classify_many": """images model output confidence probabilities score mask mask_polygons resume
        scheduler feedback extent min_confidence device adapt other_threshold mask_values
        mask_buffer""",
    "assess": "classmap reference field report report_json matrix feedback pairs",
    "import_product": "product output output_mask feedback",
    "info": "path",
    "stack": "inputs output feedback sensor resolution",
    "export_spectra": "image labels output field name_field feedback each_pixel",
    "finish": """classmap output corrections field zones zone_field polygons areas feedback merge
        min_area keep""",
    "Finished": "classes polygons areas hectares",
    "MapPaths": "classes confidence probabilities score",
    "Outcome": "image status maps error fit",
    "SceneFit": "fits explained corrected light colour haze shift",
    "Scores": "overall_accuracy average_accuracy kappa",
}
# The API function of each algorithm that has one, and its keywords that Processing lacks.
ALGORITHM_FUNCTIONS = {
    "trainandclassify": ("train", ""),
    "classify": ("classify_many", "resume scheduler"),
    "finish": ("finish", ""),
    "assess": ("assess", ""),
    "importproduct": ("import_product", ""),
    "stack": ("stack", ""),
    "exportspectra": ("export_spectra", "name_field"),
}


def get_subparsers():
    for action in build_parser()._actions:
        if isinstance(action, argparse._SubParsersAction):
            return action.choices


def get_argument_names(action):
    return action.option_strings or [action.metavar]


@pytest.mark.slow
def test_algorithm_ids_are_unchanged(provider):
    algorithms = [item for item in provider.algorithms() if item.group() != "Recipes"]

    expected_ids = {f"hsimamba:{name}" for name in ALGORITHM_NAMES}
    assert {algorithm.id() for algorithm in algorithms} == expected_ids


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_algorithm_parameters_and_outputs_are_unchanged(provider, name):
    algorithm = provider.algorithm(name)
    inputs, destinations, other_outputs = map(str.split, ALGORITHM_NAMES[name])

    assert [item.name() for item in algorithm.parameterDefinitions()] == inputs + destinations
    assert [item.name() for item in algorithm.outputDefinitions()] == destinations + other_outputs


@pytest.mark.slow
def test_setup_choices_keep_their_order(provider):
    choices = provider.algorithm("setup").parameterDefinition("INSTALL").options()

    for choice, word in zip(choices, ["Nothing", "CPU", "NVIDIA", "Whichever"], strict=True):
        assert word in choice


def test_option_choices_keep_their_order():
    actual = {name: list(spec.choices) for name, spec in OPTION_SPECS.items() if spec.choices}

    assert actual == CHOICES


def test_subcommands_are_unchanged():
    assert list(get_subparsers()) == list(COMMAND_ARGUMENTS)


@pytest.mark.parametrize("command", COMMAND_ARGUMENTS)
def test_command_arguments_are_unchanged(command):
    actions = get_subparsers()[command]._actions

    actual = [name for action in actions for name in get_argument_names(action)]
    assert sorted(actual) == sorted(f"{COMMAND_ARGUMENTS[command]} {COMMON_FLAGS}".split())


def test_api_exports_are_unchanged():
    assert sorted(api.__all__) == sorted([*API_SIGNATURES, "Cancelled", "Feedback", "UserError"])


@pytest.mark.parametrize("name", API_SIGNATURES)
def test_api_signature_is_unchanged_and_documented(name):
    member = getattr(api, name)

    parameter_names = list(inspect.signature(member).parameters)

    assert parameter_names == API_SIGNATURES[name].split()
    for parameter_name in parameter_names:
        assert re.search(rf"^ +\**{parameter_name}( \(.+\))?: ", member.__doc__, re.MULTILINE)


@pytest.mark.parametrize("command", COMMAND_ARGUMENTS)
def test_every_keyword_is_spelt_as_an_argument_of_its_command(command):
    for action in get_subparsers()[command]._actions:
        assert get_argument_name(action.dest, command) in get_argument_names(action)


@pytest.mark.parametrize("algorithm", ALGORITHM_FUNCTIONS)
def test_every_keyword_is_spelt_as_a_parameter_of_its_algorithm(algorithm):
    function_name, api_only_keywords = ALGORITHM_FUNCTIONS[algorithm]
    keywords = set(API_SIGNATURES[function_name].split()) - {"feedback", *api_only_keywords.split()}

    parameter_names = {get_parameter_name(keyword, algorithm) for keyword in keywords}

    assert len(parameter_names) == len(keywords)
    assert parameter_names <= set(" ".join(ALGORITHM_NAMES[algorithm]).split())
