"""The order in which the points of a validation sample are labelled."""

import pytest

from hsimamba_plugin.workflows.labelling.validation import SamplePoint, ValidationSample


@pytest.mark.parametrize(
    ("labels", "after_index", "expected"),
    [
        (["", "Oak", ""], -1, 0),
        (["", "Oak", ""], 0, 2),
        (["", "Oak", ""], 2, 0),
        (["Oak", "NA"], 0, None),
    ],
)
def test_find_next_unlabelled_skips_labelled_points_and_wraps(labels, after_index, expected):
    points = [SamplePoint(index, [], label) for index, label in enumerate(labels)]
    assert ValidationSample(points, []).find_next_unlabelled(after_index) == expected
