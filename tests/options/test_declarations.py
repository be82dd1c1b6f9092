"""Generation of flags and keywords from option declarations, and validation of their values."""

import inspect

import pytest

from hsimamba_plugin import api
from hsimamba_plugin.cli.parser import build_parser
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.grid.grid import Extent
from hsimamba_plugin.options import (
    ClassifyOptions,
    FinishOptions,
    MapOptions,
    MaskOptions,
    TrainOptions,
)
from hsimamba_plugin.options.keywords import build_options


def parse_command_line(command_line):
    return vars(build_parser().parse_args(command_line.split()))


def test_parser_converts_flags_to_api_keywords():
    arguments = parse_command_line(
        "train a -t l -m m --architecture published --folds 2 --seed 3 --device cpu --patch-size 5"
        " --epochs 6 --exclude-bands 1-2 --base-model b --min-confidence 0.5 --extent 0 0 1 1"
    )

    assert arguments["patch_size"] == 5
    assert arguments["extent"] == [0, 0, 1, 1]
    assert arguments.keys() <= {"command", *inspect.signature(api.train).parameters}


def test_parser_negates_boolean_option():
    assert parse_command_line("classify a -m m -o o --no-adapt")["adapt"] is False


def test_api_signature_has_declared_defaults():
    parameters = inspect.signature(api.train).parameters

    declarations = TrainOptions.get_declarations() | MapOptions.get_declarations()
    for name, declaration in declarations.items():
        assert parameters[name].default == declaration.default


def test_api_rejects_unknown_keyword():
    with pytest.raises(TypeError, match="epoch"):
        api.train("a", "l", "m", epoch=3)


def test_build_options_converts_python_values():
    keywords = {"merge": {("Oak", "Pine"): "Forest", 4: 3}, "keep": [1, 2], "extent": (0, 1, 2, 3)}

    expected = FinishOptions(merge="Oak, Pine = Forest; 4 = 3", keep="1, 2")
    assert build_options(FinishOptions, keywords) == expected
    assert build_options(MapOptions, keywords) == MapOptions(Extent(0, 1, 2, 3))


@pytest.mark.parametrize(
    ("option_class", "values", "expected_pattern"),
    [
        (TrainOptions, {"epochs": 0}, "^epochs=0: .* a number of 1 or more."),
        (TrainOptions, {"folds": 1}, "^folds=1: .*at least 2 folds"),
        (TrainOptions, {"device": "tpu"}, "^device='tpu': .*Choose one of: auto, cpu, gpu."),
        (TrainOptions, {"architecture": "published", "detail": "fine"}, "no detail setting"),
        (TrainOptions, {"legend": "a.csv", "base_model": "a.hsimamba"}, "its own legend"),
        (ClassifyOptions, {"min_confidence": 80}, "^min_confidence=80: .*a number from 0 to 1."),
        (ClassifyOptions, {"min_confidence": float("nan")}, "^min_confidence=nan: .*out of range"),
    ],
)
def test_invalid_value_raises_error_with_its_options(option_class, values, expected_pattern):
    with pytest.raises(UserError, match=expected_pattern) as raised:
        option_class(**values)

    assert raised.value.options == values


def test_mask_buffer_requires_mask_raster():
    with pytest.raises(UserError, match="^mask_buffer=2: .*belong to a mask raster"):
        MaskOptions(mask_buffer=2).build_masking(None, None)
