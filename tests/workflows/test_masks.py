"""Quality rasters, study areas, and one mask per scene of a batch."""

from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.workflows.batch.masks import MaskFinder
from support import factories, trained_model
from support.runner import WorkflowRunner

CLOUD_MASK = np.zeros((40, 40), bool)
CLOUD_MASK[20:30, 10:22] = True
COARSE_TRANSFORM = (factories.TRANSFORM[0], 20.0, 0.0, factories.TRANSFORM[3], 0.0, -20.0)
# The pixels of the study area's bounding window that lie outside its triangle.
ROW_CENTRES, COL_CENTRES = np.indices((29, 36)) + 0.5
OUTSIDE_STUDY_AREA = ROW_CENTRES / 28.3 + COL_CENTRES / 36 > 1


@pytest.fixture
def runner(tmp_path, monkeypatch):
    """A runner whose working directory contains a scene and a model."""
    monkeypatch.chdir(tmp_path)
    trained_model.write_scene("a.tif")
    trained_model.write_model("m.hsimamba")
    return WorkflowRunner(tmp_path)


@pytest.fixture
def study_area(tmp_path):
    corners = [(2, 2), (2, 38), (30.3, 2), (2, 2)]
    ring = ", ".join(factories.format_coordinates(row, col) for row, col in corners)
    return factories.write_vector(tmp_path / "area.gpkg", [(f"POLYGON (({ring}))", {"id": 1})])


def read_nodata_mask(maps):
    return factories.read_raster(maps.classes) == 0


def classify_scene(runner, **mask_options):
    return api.classify("a.tif", "m.hsimamba", "map.tif", **mask_options, feedback=runner)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "clear_value", "cloud_value", "mask_values"),
    [
        ("T33UUU_20270105T101021_SCL_20m.tif", 4, 9, ""),
        ("LC09_L2SP_193023_20270105_20270106_02_T1_QA_PIXEL.TIF", 21824, 22280, ""),
        ("ENMAP01-____L2A-DT1-QL_QUALITY_CLOUD.TIF", 0, 1, ""),
        ("ENMAP01-____L2A-DT1-QL_QUALITY_CLASSES.TIF", 2, 0, "enmap"),
        ("q.tif", 5, 3, "Sentinel-2"),
        ("q.tif", 21952, 23888, "bit 4"),
        ("q.tif", 12, 80, "> 40"),
        ("clouds.tif", 0, 1, 1),
        ("clouds.tif", 1, 0, ""),
    ],
)
def test_classify_excludes_clouds_of_coarser_quality_raster(
    runner, name, clear_value, cloud_value, mask_values
):
    values = np.where(CLOUD_MASK, cloud_value, clear_value).astype("u2")[::2, ::2]
    nodata = 0 if clear_value == 0 else None
    mask = factories.write_raster(name, values, transform=COARSE_TRANSFORM, nodata=nodata)
    maps = classify_scene(runner, mask=mask, mask_values=mask_values)
    np.testing.assert_array_equal(read_nodata_mask(maps), CLOUD_MASK)
    assert "leaves out 7.5% of a.tif" in runner.log


@pytest.mark.slow
def test_classify_rejects_mask_that_keeps_only_clouds(runner):
    mask = factories.write_raster("cloud_mask.tif", CLOUD_MASK.astype("u1"))
    expected_message = r"cloud_mask\.tif is 0 over most of a\.tif.* 1 if that marks"
    with pytest.raises(UserError, match=expected_message):
        classify_scene(runner, mask=mask)


@pytest.mark.slow
def test_classify_rejects_mask_that_excludes_every_pixel(runner):
    mask = factories.write_raster("q.tif", np.full((40, 40), 9, "u1"))
    with pytest.raises(UserError, match=r"q\.tif.* mask values: 0, 1, 3, 8-10 are excluded"):
        classify_scene(runner, mask=mask, mask_values="scl")


@pytest.mark.slow
def test_classify_rejects_mask_values_without_mask(runner):
    with pytest.raises(UserError, match="belong to a mask raster"):
        classify_scene(runner, mask_values="scl")


@pytest.mark.slow
def test_classify_dilates_mask_by_disc(runner):
    values = np.zeros((40, 40), "u1")
    values[1, 20] = 1
    mask = factories.write_raster("q.tif", values)
    maps = classify_scene(runner, mask=mask, mask_values="1", mask_buffer=3)
    rows, cols = np.indices(values.shape)
    np.testing.assert_array_equal(read_nodata_mask(maps), np.hypot(rows - 1, cols - 20) < 3.5)


@pytest.mark.slow
def test_classify_crops_map_to_study_area(runner, study_area):
    maps = classify_scene(runner, mask_polygons=study_area)
    np.testing.assert_array_equal(read_nodata_mask(maps), OUTSIDE_STUDY_AREA)
    excluded_fraction = 1 - (~OUTSIDE_STUDY_AREA).sum() / 1600
    assert f"leaves out {excluded_fraction:.1%} of a.tif" in runner.log


@pytest.mark.slow
def test_train_restricts_labels_and_areas_to_study_area(runner, study_area):
    api.train(
        "a.tif",
        trained_model.write_labels("labels.gpkg"),
        "new.hsimamba",
        field="code",
        mask_polygons=study_area,
        classmap="map.tif",
        report_json=runner.reports.json,
        folds=0,
        epochs=2,
    )
    classes = runner.report["classes"]
    inside_mask = ~OUTSIDE_STUDY_AREA
    assert sum(row["map_area_m2"] for row in classes) == 100 * inside_mask.sum()
    assert classes[2]["training_pixels"] == inside_mask[2:8, 28:34].sum() < 36


@pytest.mark.slow
def test_classify_rejects_disjoint_study_area(runner):
    features = [(factories.make_box_wkt(90, 90, 5, 5), {"id": 1})]
    with pytest.raises(UserError, match=r"far\.gpkg does not overlap"):
        classify_scene(runner, mask_polygons=factories.write_vector("far.gpkg", features))


@pytest.mark.slow
def test_classify_many_pairs_each_scene_with_its_mask(runner):
    images = [trained_model.write_scene(f"line_{number}.tif") for number in (1, 10, 2)]
    Path("masks").mkdir()
    factories.write_raster("masks/line_10_mask.tif", CLOUD_MASK.T.astype("u1"))
    factories.write_raster("masks/line_1_mask.tif", CLOUD_MASK.astype("u1"))

    outcomes = api.classify_many(images, "m.hsimamba", "maps", mask="masks", mask_values=1)
    np.testing.assert_array_equal(read_nodata_mask(outcomes[0].maps), CLOUD_MASK)
    np.testing.assert_array_equal(read_nodata_mask(outcomes[1].maps), CLOUD_MASK.T)
    assert "the mask of line_2.tif: none" in outcomes[2].error

    # Another mask option invalidates the existing map.
    outcomes = api.classify_many(
        images[:1], "m.hsimamba", "maps", mask="masks", mask_values=1, mask_buffer=1
    )
    assert outcomes[0].status == "classified"


@pytest.mark.parametrize(
    ("image", "matching_mask", "similar_mask"),
    [
        ("tile_1_2.tif", "tile_1_2_cloud.tif", "tile_2_1_cloud.tif"),
        ("a/image.tif", "a/mask.tif", "b/mask.tif"),
        ("field.tif", "mask_field.tif", "mask_field_north.tif"),
        (
            "S2A_MSIL2A_20270105T101021_T33UUU.vrt",
            "T33UUU_20270105T101021_SCL_20m.jp2",
            "T33UUT_20270105T101021_SCL_20m.jp2",
        ),
        (
            "E-DT01_20270105_008-SPECTRAL_IMAGE.TIF",
            "E-DT01_20270105_008-QL_QUALITY_CLOUD.TIF",
            "E-DT01_20270105_009-QL_QUALITY_CLOUD.TIF",
        ),
    ],
)
def test_find_mask_never_selects_mask_of_similar_scene(image, matching_mask, similar_mask):
    assert MaskFinder([similar_mask, matching_mask], [image]).find_mask(image) == matching_mask
    with pytest.raises(UserError, match="none has its name"):
        MaskFinder([similar_mask, "x_mask.tif"], [image]).find_mask(image)
