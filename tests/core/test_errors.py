import pickle
from pathlib import Path

import pytest

from hsimamba_plugin.core.errors import ErrorHint, UserError, attribute_errors
from hsimamba_plugin.core.feedback import Feedback


class UpperCaseFeedback(Feedback):
    hint_texts = {ErrorHint.RETRY: "Press Run."}

    def format_option(self, name, value):
        return "" if name == "hidden" else f"{name.upper()}={value}"


def test_user_error_prints_options_as_keywords_by_default():
    error = UserError(
        "They conflict.", options={"patch_size": 9, "model": Path("a"), "field": None}
    )
    assert str(error) == "patch_size=9, model='a', field: They conflict."


def test_format_error_uses_interface_spelling_inside_a_stage():
    error = UserError("It failed.", ErrorHint.RETRY, {"patch_size": 9, "hidden": 1})
    stage = UpperCaseFeedback().create_stage(0, 1)
    assert stage.format_error(error) == "PATCH_SIZE=9: It failed. Press Run."


def test_user_error_survives_pickling():
    error = pickle.loads(pickle.dumps(UserError("It failed.", ErrorHint.RETRY, {"folds": 1})))
    assert (error.message, error.hint, error.options) == (
        "It failed.",
        ErrorHint.RETRY,
        {"folds": 1},
    )


@pytest.mark.parametrize(
    "options, expected", [({}, {"field": "code"}), ({"folds": 1}, {"folds": 1})]
)
def test_attribute_errors_names_option_unless_error_has_one(options, expected):
    with pytest.raises(UserError) as caught, attribute_errors("field", "code"):
        raise UserError("It failed.", options=options)
    assert caught.value.options == expected
