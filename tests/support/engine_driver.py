"""Helpers that drive the engine with arrays, without QGIS or GDAL."""

from dataclasses import dataclass, replace

import numpy as np

from hsimamba_plugin.core.window import Window
from hsimamba_plugin.modelcard import ClassInfo, ModelBands, ModelCard
from hsimamba_plugin.modelcard.specs import ARCHITECTURES
from hsimamba_plugin.protocol import (
    BandMatch,
    FitOptions,
    FittedModel,
    ImageSample,
    LabelSet,
    OutputSelection,
    Trainer,
)


def make_field_scene(size=48, bands=24, classes=4, noise=300, seed=0):
    """Return a uint16 cube of 12 x 12 pixel fields, and the class index of each pixel."""
    rng = np.random.default_rng(seed)
    field_rows, field_cols = np.indices((size, size)) // 12
    truth = (field_rows + field_cols) % classes
    position = np.linspace(0, 1, bands)[:, None]
    spectra = 3000 + 200 * np.sin(position * (3 + np.arange(classes)) + np.arange(classes))
    cube = spectra[:, truth] + rng.normal(0, noise, (bands, size, size))
    return cube.astype(np.uint16), truth


def make_identity_match(band_count):
    """Return the match of an image that has exactly the model's bands."""
    return BandMatch(list(range(band_count)), [1.0] * band_count, [0.0] * band_count)


def make_network_spec(architecture="default", without=(), **widths):
    """Return the spec of `architecture`, with other `widths` and the ablations in `without`."""
    return replace(ARCHITECTURES[architecture], **widths).apply_ablations(without)


def make_random_mask(shape, fraction=0.08, seed=0):
    """Return a mask that selects about `fraction` of the pixels."""
    return np.random.default_rng(seed).random(shape) < fraction


@dataclass
class TrainingResult:
    """A fitted model, with the trainer and the labels that produced it."""

    trainer: Trainer
    labels: LabelSet
    model: FittedModel

    def save(self, path):
        path.write_bytes(self.model.serialize({}).tobytes())
        return str(path)


def train_model(
    job,
    cube,
    truth,
    label_mask,
    *,
    device="cpu",
    epochs=3,
    seed=0,
    valid=None,
    detail="automatic",
    base=None,
    **spec_options,
):
    """Train on the pixels in `label_mask`, from scratch or from a `base` with the same card."""
    band_match = make_identity_match(len(cube))
    full_window = Window(0, 0, *truth.shape)
    valid_mask = np.ones(truth.shape, bool) if valid is None else valid
    samples = [ImageSample(0, full_window, cube, valid_mask)]
    classes = [ClassInfo(code, str(code), "#000000") for code in range(int(truth.max()) + 1)]
    bands = _make_model_bands(cube[:, valid_mask])
    card = ModelCard(make_network_spec(**spec_options), classes, bands)
    if base:
        collector = base.start_fine_tuning([band_match], samples, seed, True)
        base_class_indices = list(range(len(classes)))
    else:
        collector = job.service.open_device(device).start_training(
            card.network, bands, [band_match], samples, seed
        )
        base_class_indices = []

    coordinates = np.argwhere(label_mask)
    image = collector.open_image(0, band_match, band_match.band_indices)
    image.add_window(full_window, cube, valid_mask)
    image.collect_pixels(full_window, coordinates, np.ones(len(coordinates), bool), [full_window])
    trainer = collector.build_trainer(card, base_class_indices)
    group_ids = coordinates // 6 @ [1000, 1]
    labels = LabelSet(np.arange(len(coordinates)), truth[label_mask], group_ids)
    return TrainingResult(trainer, labels, trainer.fit(labels, FitOptions(epochs, detail)))


def _make_model_bands(spectra):
    band_match = make_identity_match(len(spectra))
    return ModelBands(
        len(spectra),
        band_match.band_indices,
        None,
        None,
        band_match.scale,
        band_match.offset,
        spectra.mean(axis=1).tolist(),
        spectra.std(axis=1).tolist(),
    )


def create_loaded_classifier(model, cube, valid=None, extras=OutputSelection(probabilities=True)):
    """Return a classifier whose cache holds all of `cube`."""
    band_match = make_identity_match(len(cube))
    classifier = model.create_classifier(band_match, band_match.band_indices, None, extras)
    valid_mask = np.ones(cube.shape[1:], bool) if valid is None else valid
    classifier.add_window(Window(0, 0, *valid_mask.shape), cube, valid_mask)
    return classifier


def classify_cube(model, cube, valid=None):
    """Return the prediction of `model` for all of `cube`."""
    classifier = create_loaded_classifier(model, cube, valid)
    return classifier.classify_window(Window(0, 0, *cube.shape[1:]))
