import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.grid.grid import Extent
from hsimamba_plugin.runtime.client import get_shared_engine
from hsimamba_plugin.runtime.local import LocalEngine
from hsimamba_plugin.workflows.labelling import live_preview
from hsimamba_plugin.workflows.labelling.live_preview import LivePreview, crop_to_centre
from support import factories

CUBE, TRUTH = factories.make_scene(40, 42)
POLYGONS = [(factories.make_box_wkt(4, 3 + 14 * stripe, 6, 6), stripe + 1) for stripe in range(3)]
LEFT_VIEW = Extent(500000, 5799600, 500200, 5800000)
FULL_VIEW = Extent(500000, 5799600, 500420, 5800000)


@pytest.fixture
def preview(tmp_path):
    preview = LivePreview(RasterSource(factories.write_raster(tmp_path / "image.tif", CUBE)))
    yield preview
    preview.close()


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        (Window(5, 5, 500, 500), Window(5, 5, 500, 500)),
        (Window(0, 0, 2000, 1000), Window(744, 244, 512, 512)),
        (Window(0, 0, 128, 4096), Window(0, 1024, 128, 2048)),
        (Window(0, 0, 4096, 128), Window(1024, 0, 2048, 128)),
    ],
)
def test_crop_to_centre_limits_area(window, expected):
    assert crop_to_centre(window) == expected


@pytest.mark.slow
def test_live_preview_reuses_model_and_maps_for_same_labels(preview, monkeypatch):
    train_preview = Mock(wraps=live_preview.train_preview)
    monkeypatch.setattr(live_preview, "train_preview", train_preview)
    engine = LocalEngine()
    labels = factories.make_vector_labels(POLYGONS[:2])

    assert len(preview.suggest_points(labels, engine=engine).x) > 1
    left_result, is_partial = preview.update(labels, LEFT_VIEW, engine=engine)
    assert factories.read_raster(left_result.maps.classes).shape == (40, 20)
    assert not is_partial
    full_result, _ = preview.update(labels, FULL_VIEW, engine=engine)
    assert full_result.window == Window(0, 0, 40, 42)
    assert preview.update(labels, LEFT_VIEW, engine=engine)[0] is full_result
    assert train_preview.call_count == 1


@pytest.mark.slow
def test_live_preview_retrains_for_new_labels_in_another_engine(preview):
    first_labels = factories.make_vector_labels(POLYGONS[:2])
    preview.update(first_labels, FULL_VIEW, engine=get_shared_engine(sys.executable))
    all_labels = factories.make_vector_labels(POLYGONS)
    result, _ = preview.update(all_labels, FULL_VIEW, engine=LocalEngine())
    assert (factories.read_raster(result.maps.classes) == TRUTH).mean() > 0.85


@pytest.mark.slow
def test_live_preview_gives_same_map_from_restored_model(preview):
    engine = get_shared_engine(sys.executable)
    labels = factories.make_vector_labels(POLYGONS)
    trained_result, _ = preview.update(labels, FULL_VIEW, engine=engine)
    restored_result, _ = preview.update(labels, FULL_VIEW, threshold=0.4, engine=engine)
    assert restored_result is not trained_result
    expected = factories.read_raster(trained_result.maps.confidence)
    assert (factories.read_raster(restored_result.maps.confidence) == expected).all()


@pytest.mark.slow
def test_live_preview_writes_only_maps_and_deletes_them_on_close(preview):
    labels = factories.make_vector_labels(POLYGONS)
    result, _ = preview.update(labels, LEFT_VIEW, engine=LocalEngine())
    preview_directory = Path(result.maps.classes).parents[1]
    assert not list(preview_directory.rglob("*.hsimamba"))
    preview.close()
    assert not preview_directory.exists()
