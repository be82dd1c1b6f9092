"""Training from a spectral library, and exporting labelled spectra as one."""

import json
from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.library.reading import read_library
from hsimamba_plugin.modelcard import read_card
from support import factories
from support.runner import WorkflowRunner

IMAGE_WAVELENGTHS = 400.0 + 20 * np.arange(40)
LIBRARY_WAVELENGTHS = np.arange(350.0, 1300, 2)
CLASS_NAMES = ("Clay", "Grass", "Roof")


def compute_reflectance(wavelengths, class_index):
    """Return a class's spectrum, which has its own slope and one absorption feature."""
    absorption = np.exp(-(((wavelengths - 550 - 230 * class_index) / 40) ** 2))
    continuum = 0.25 + 0.05 * (class_index - 1) * (wavelengths - 800) / 400
    return continuum * (1 - 0.25 * absorption)


def make_scene():
    """Return a cube of three stripes, mixed with the scene's mean spectrum, and the class codes."""
    rng = np.random.default_rng(0)
    _, truth = factories.make_scene(48, 48, bands=1)
    endmembers = np.stack([compute_reflectance(IMAGE_WAVELENGTHS, index) for index in range(3)], 1)
    pure_cube = endmembers[:, truth - 1]
    mean_spectrum = rng.permuted(pure_cube.reshape(40, -1).T, axis=0).T.mean(axis=1)
    mixed_cube = 0.75 * pure_cube + 0.25 * mean_spectrum[:, None, None]
    illumination = rng.uniform(0.6, 1.4, truth.shape)
    cube = mixed_cube * illumination + rng.normal(0, 0.003, pure_cube.shape)
    return (1e4 * cube).astype("u2"), truth


CUBE, TRUTH = make_scene()


def write_library(wavelengths=LIBRARY_WAVELENGTHS, class_indices=(0, 1, 2), scale=1.0):
    """Write library.csv, with two spectra of each class."""
    rows = [["name", "cover", *wavelengths]]
    for class_index in class_indices:
        for number, gain in enumerate((0.9, 1.1), 1):
            spectrum = scale * gain * compute_reflectance(wavelengths, class_index)
            rows.append([f"Sample {class_index}{number}", CLASS_NAMES[class_index], *spectrum])
    Path("library.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return "library.csv"


def write_polygons(names_by_stripe):
    """Write polygons.gpkg, with two polygons in each of the given stripes."""
    features = [
        (factories.make_box_wkt(row, 3 + 16 * stripe, 6, 6), {"cover": name})
        for stripe, name in names_by_stripe.items()
        for row in (3, 30)
    ]
    return factories.write_vector("polygons.gpkg", features)


def train_and_classify(labels, **options):
    """Train on the scene, write model.hsimamba and map.tif, and return the scores."""
    return api.train("image.tif", labels, "model.hsimamba", classmap="map.tif", **options)


def read_class_names():
    return [info.name for info in read_card("model.hsimamba").classes]


def compute_accuracy_by_code():
    return np.mean(factories.read_raster("map.tif") == TRUTH)


def compute_accuracy_by_name(true_names):
    actual_names = np.array(["", *read_class_names()])[factories.read_raster("map.tif")]
    return np.mean(actual_names == np.array(true_names)[TRUTH - 1])


@pytest.fixture(autouse=True)
def runner(tmp_path, monkeypatch):
    """A runner in the working directory, which contains image.tif."""
    monkeypatch.chdir(tmp_path)
    factories.write_raster("image.tif", CUBE, wavelengths=IMAGE_WAVELENGTHS)
    return WorkflowRunner(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 100, 1e4])
def test_train_rescales_library_to_image(runner, scale):
    scores = train_and_classify(write_library(scale=scale), feedback=runner)
    assert read_class_names() == list(CLASS_NAMES)
    assert compute_accuracy_by_code() > 0.95
    assert scores.overall_accuracy is None
    assert (f"multiplied by {1e4 / scale:.4g}" in runner.log) == (scale < 1e4)


@pytest.mark.slow
def test_train_adds_library_class_to_polygon_classes():
    train_and_classify(
        write_polygons({1: "Grass", 2: "Roof"}),
        field="cover",
        training_library=write_library(class_indices=(0, 1)),
        report_json="report.json",
    )
    assert compute_accuracy_by_name(CLASS_NAMES) > 0.95
    report = json.loads(Path("report.json").read_text())
    assert report["not_assessed"] == ["Clay"]
    assert "training_library='library.csv'" in report["command"]


@pytest.mark.slow
def test_train_detects_target_from_single_spectrum():
    lines = [
        f"{wavelength}\t{compute_reflectance(wavelength, 0)}" for wavelength in LIBRARY_WAVELENGTHS
    ]
    Path("target.txt").write_text("\n".join(["nm\tClay", *lines, ""]))
    train_and_classify("target.txt")
    assert np.mean((factories.read_raster("map.tif") == 1) == (TRUTH == 1)) > 0.9


@pytest.mark.slow
def test_train_drops_bands_in_library_gaps(runner):
    in_gap = (LIBRARY_WAVELENGTHS >= 665) & (LIBRARY_WAVELENGTHS <= 735)
    wavelengths = LIBRARY_WAVELENGTHS[~in_gap & (LIBRARY_WAVELENGTHS < 1110)]
    train_and_classify(write_library(wavelengths), feedback=runner)
    dropped = set(IMAGE_WAVELENGTHS) - set(read_card("model.hsimamba").bands.wavelengths)
    assert dropped == {660, 680, 700, 720, 740, 1120, 1140, 1160, 1180}
    assert compute_accuracy_by_code() > 0.9
    assert "Bands 14-18, 37-40 dropped: library.csv lacks 660-740, 1120-1180 nm." in runner.log


@pytest.mark.parametrize(
    ("table_text", "message_pattern"),
    [
        (
            "name,400,410,420,430\na,1,2,3,4\nb,4,3,2,1",
            r"too little .* 1 of its 40 bands.* 440-1180 nm",
        ),
        ("name,class\na,b", "has no wavelengths"),
        ("name,400,410,420\na,1,two,3\n", "has 'two' among its spectra"),
        ("name,a,b,400,410,420\nx,p,q,1,2,3\ny,r,s,1,2,3", "which field .* name, a, b"),
    ],
)
def test_train_rejects_unusable_library(table_text, message_pattern):
    Path("library.csv").write_text(table_text)
    with pytest.raises(UserError, match=message_pattern):
        api.train("image.tif", None, "model.hsimamba", training_library="library.csv")


@pytest.mark.slow
def test_train_on_berlin_library_beats_spectral_angle_on_potsdam(data):
    scores = api.train(
        data / "potsdam" / "image.tif",
        data / "libraries" / "library_berlin.sli",
        "model.hsimamba",
        field="level_3",
        validation=data / "potsdam" / "train.gpkg",
        validation_field="name",
    )
    assert scores.overall_accuracy > 0.55  # The library benchmark gives the spectral angle's.


@pytest.mark.parametrize("filename", ["library.sli", "library.gpkg", "library.csv"])
def test_export_writes_mean_spectrum_of_each_feature(filename):
    polygons = write_polygons({0: "Clay", 1: "=Grass, dry", 2: "Roof 屋顶"})
    for _ in range(2):  # The second export replaces the first.
        assert api.export_spectra("image.tif", polygons, filename, field="cover") == 6
    library = read_library(filename)
    profile = library.profiles[library.fields["class"].index("Clay")]
    np.testing.assert_allclose(profile.values, CUBE[:, 3:9, 3:9].mean(axis=(1, 2)), rtol=1e-6)
    np.testing.assert_array_equal(profile.wavelengths, IMAGE_WAVELENGTHS)
    assert api.info(filename)["kind"] == "spectral library"


@pytest.mark.slow
@pytest.mark.parametrize("filename", ["library.sli", "library.gpkg", "library.csv"])
def test_train_on_exported_library_preserves_special_class_names(filename):
    names = ("Clay", "=Grass, dry", "Roof 屋顶")
    polygons = write_polygons(dict(enumerate(names)))
    api.export_spectra("image.tif", polygons, filename, field="cover")
    train_and_classify(filename)
    assert compute_accuracy_by_name(names) > 0.95


@pytest.mark.parametrize("filename", ["library.csv", "library.sli"])
def test_export_does_not_overwrite_users_table(filename):
    polygons = write_polygons({0: "Clay"})
    original_bytes = Path(write_library()).read_bytes()
    with pytest.raises(UserError, match=r"library\.csv exists and is not a spectral library"):
        api.export_spectra("image.tif", polygons, filename, field="cover")
    assert Path("library.csv").read_bytes() == original_bytes
    assert not Path("library.sli").exists()
