from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import MaskSource
from hsimamba_plugin.workflows.labelling.suggest import suggest_label_points
from support import factories
from support.runner import WorkflowRunner, make_class_polygons

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return WorkflowRunner(tmp_path_factory.mktemp("suggest"))


@pytest.fixture(scope="module")
def suggest_points(runner):
    """`suggest_label_points` for a model that has no labels in the scene's third stripe."""
    image = runner.write_image()
    labels = factories.make_vector_labels(make_class_polygons((1, 2)))
    runner.train(image, labels)
    return partial(suggest_label_points, image, runner.model, training=labels, engine=runner.engine)


def write_mask(runner, mask):
    return MaskSource(runner.write_image(mask.astype(np.uint8), "mask.tif"))


def to_pixels(points):
    """Return the row and column of each point, shape (point, 2)."""
    left, pixel_size, _, top, _, _ = factories.TRANSFORM
    offsets = np.column_stack([top - np.array(points.y), np.array(points.x) - left])
    return (offsets // pixel_size).astype(int)


def test_suggest_ranks_unlabelled_class_first_and_avoids_overlap(suggest_points):
    points = suggest_points(count=12)
    pixels = to_pixels(points)
    labelled_pixels = [(row, col) for row in range(4, 10) for col in np.r_[4:10, 17:23]]
    assert points.fields["rank"] == list(range(1, 13))
    assert len(pixels) == 12
    assert pixels[0, 1] >= 27
    assert pdist(pixels).min() >= 5
    assert cdist(pixels, labelled_pixels).min() > 3


def test_suggest_returns_fewer_points_in_small_mask(runner, suggest_points):
    mask = np.zeros((40, 40), bool)
    mask[25:35, :10] = True
    points = suggest_points(count=32, mask=write_mask(runner, mask))
    rows, cols = to_pixels(points).T
    assert 1 < len(rows) < 32
    assert points.fields["rank"] == list(range(1, len(rows) + 1))
    assert mask[rows, cols].all()


def test_suggest_rejects_empty_mask(runner, suggest_points):
    with pytest.raises(UserError, match="masked"):
        suggest_points(count=32, mask=write_mask(runner, np.zeros((40, 40), bool)))
