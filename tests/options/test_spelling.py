"""The spelling of options in each interface, in error messages and in rerun commands."""

import pytest

from hsimamba_plugin.cli.terminal import TerminalFeedback
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import Feedback, Interface
from hsimamba_plugin.options.rerun_command import build_rerun_command
from hsimamba_plugin.options.spelling import format_parameter, get_keyword, get_parameter_name

# The job, the keyword, the value, and its spellings in Processing and in the command.
SPELLINGS = [
    ("train", "patch_size", 9, "PATCH_SIZE=9", "--patch-size 9"),
    ("train", "device", "gpu", "DEVICE=2", "--device gpu"),
    ("train", "other_class", True, "OTHER_CLASS=true", "--other-class"),
    ("train", "field", None, "CLASS_FIELD", "--field"),
    ("train", "field", "land use", "CLASS_FIELD='land use'", "--field 'land use'"),
    ("train", "images", ["a.tif"], "INPUT=a.tif", "IMAGE a.tif"),
    ("train", "training", ["a", "b"], "TRAINING=a TRAINING=b", "--training a --training b"),
    ("train", "model", "m", "OUTPUT_MODEL=m", "--model m"),
    ("train", "classmap", "c.tif", "OUTPUT=c.tif", "--map c.tif"),
    ("train", "report_json", "r.json", "OUTPUT_JSON=r.json", "--report-json r.json"),
    ("classify", "model", "m", "MODEL=m", "--model m"),
    ("classify", "adapt", False, "ADAPT=false", "--no-adapt"),
    ("classify", "extent", [1, 2, 3, 4], "EXTENT=1,3,2,4", "--extent 1 2 3 4"),
    ("finish", "classmap", "c.tif", "INPUT=c.tif", "MAP c.tif"),
    ("finish", "areas", "a.csv", "OUTPUT_AREAS=a.csv", "--areas a.csv"),
]
SETTINGS = {
    "INPUT": "a.tif",
    "TRAINING": "a.gpkg",
    "CLASS_FIELD": "code",
    "EXTRA_INPUTS": ["-b.tif"],
    "EXTENT": "1,3,2,4",
    "DEVICE": 1,
    "OTHER_CLASS": True,
    "OUTPUT": "map.tif",
}


@pytest.mark.parametrize(("job", "keyword", "value", "parameter", "argument"), SPELLINGS)
def test_option_has_own_spelling_in_each_interface(job, keyword, value, parameter, argument):
    error = UserError("Invalid.", options={keyword: value})
    terminal = TerminalFeedback(job, quiet=False, verbose=False)
    python_spelling = keyword if value is None else f"{keyword}={value!r}"

    assert format_parameter(get_parameter_name(keyword, job), keyword, value) == parameter
    assert terminal.format_error(error) == f"{argument}: Invalid."
    assert Feedback().format_error(error) == f"{python_spelling}: Invalid."


@pytest.mark.parametrize("keyword", ["training", "field", "model", "classmap", "seed", "matrix"])
def test_get_keyword_inverts_get_parameter_name(keyword):
    assert get_keyword(get_parameter_name(keyword, "train"), "train") == keyword


def test_rerun_command_uses_flags_for_command():
    actual = build_rerun_command("trainandclassify", SETTINGS, Interface.COMMAND)

    assert " ".join(actual) == (
        "hsimamba train a.tif ./-b.tif --training=a.gpkg --model=model.hsimamba --field=code"
        " --extent 1.0 2.0 3.0 4.0 --device=cpu --other-class --map=map.tif"
    )


def test_rerun_command_uses_keywords_for_python():
    actual = build_rerun_command("trainandclassify", SETTINGS, Interface.PYTHON)

    assert actual == (
        "api.train(['a.tif', '-b.tif'], training='a.gpkg', model='model.hsimamba', field='code',"
        " extent=(1.0, 2.0, 3.0, 4.0), device='cpu', other_class=True, classmap='map.tif')"
    )
