import pytest

from support.runner import WorkflowRunner, make_class_polygons

pytestmark = pytest.mark.slow


@pytest.fixture
def polygons():
    return [polygon for row in (0, 8, 16, 24, 32) for polygon in make_class_polygons(row=row)]


def test_report_lists_no_suspect_feature_for_correct_labels(tmp_path, polygons):
    runner = WorkflowRunner(tmp_path)
    runner.train(runner.write_image(), polygons)
    assert runner.report["suspect_features"] == []


def test_report_lists_only_mislabelled_feature(tmp_path, polygons):
    runner = WorkflowRunner(tmp_path)
    geometry, _ = polygons[7]
    polygons[7] = (geometry, 3)
    runner.train(runner.write_image(), polygons)
    (suspect,) = runner.report["suspect_features"]
    assert (suspect["feature"], suspect["class"], suspect["looks_like"]) == (8, "3", "2")
