"""Compare today's JSON reports with those that version 0.1 wrote from the same inputs.

Never regenerate the stored files: users' scripts read these keys.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin.core.sources import Category, RasterSource
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from hsimamba_plugin.geo.maps.vector_output import save_layer
from hsimamba_plugin.options import ReportPaths
from hsimamba_plugin.workflows.assess.run import assess
from hsimamba_plugin.workflows.assess.sample_points import sample_points
from support import factories
from support.runner import CUBE, WAVELENGTHS, WorkflowRunner, make_class_polygons

STORED_DIRECTORY = Path(__file__).parent
CLASS_NAMES = {1: "Water", 2: "Forêt", 3: "Town"}
# Sentences may be reworded, so only their types are compared.
PROSE_KEYS = {"method", "cautions", "next_steps", "notes", "command"}
# These depend on the optimizer's trajectory, which differs between builds of torch.
OPTIMIZER_KEYS = {"learning_curve", "importance"}


def write_training_report(directory):
    """Train with cross-validation on labels that include one mislabelled polygon."""
    runner = WorkflowRunner(directory)
    labels = [polygon for row in (2, 12, 22, 32) for polygon in make_class_polygons(row=row)]
    labels[0] = (labels[0][0], 3)
    runner.train(runner.write_image(CUBE, wavelengths=WAVELENGTHS), labels, folds=3)
    return Path(runner.reports.json)


def write_assessment_report(directory):
    """Assess a synthetic map on a stratified random sample."""
    mapped = np.tile(np.repeat([1, 2, 3], [80, 15, 5]).astype(np.uint8), (100, 1))
    truth = mapped.copy()
    truth[:10, :80] = 2
    truth[:50, 95:] = 1
    class_map = RasterSource(factories.write_raster(directory / "map.tif", mapped))
    categories = [Category(code, name, "#336699") for code, name in CLASS_NAMES.items()]
    points = sample_points(class_map, 200, categories=categories)
    left, pixel_width, _, top, _, pixel_height = factories.TRANSFORM
    cols = ((np.array(points.x) - left) / pixel_width).astype(int)
    rows = ((np.array(points.y) - top) / pixel_height).astype(int)
    points.fields["reference"] = [CLASS_NAMES[code] for code in truth[rows, cols].tolist()]
    sample_path = str(directory / "sample.gpkg")
    save_layer(points, sample_path, "points")
    report_path = directory / "report.json"
    reference = read_vector_labels(sample_path, "reference")
    assess(class_map, reference, ReportPaths(json=str(report_path)), categories=categories)
    return report_path


def assert_contains(actual, expected, tolerance, key_path="report"):
    """Assert that `actual` has every key of `expected`, with an equal value."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), key_path
        for key, value in expected.items():
            if key in PROSE_KEYS:
                assert type(actual[key]) is type(value), f"{key_path}.{key}"
                continue
            key_tolerance = max(tolerance, 0.15) if key in OPTIMIZER_KEYS else tolerance
            assert_contains(actual[key], value, key_tolerance, f"{key_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, tolerance, f"{key_path}[{index}]")
    elif type(expected) in (int, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance), key_path
    else:
        assert actual == expected, key_path


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.slow
def test_training_report_has_stored_keys_and_values(tmp_path):
    expected = read_json(STORED_DIRECTORY / "report_training.json")
    assert_contains(read_json(write_training_report(tmp_path)), expected, tolerance=0.05)


def test_assessment_report_has_stored_keys_and_values(tmp_path):
    expected = read_json(STORED_DIRECTORY / "report_assessment.json")
    assert_contains(read_json(write_assessment_report(tmp_path)), expected, tolerance=1e-6)
