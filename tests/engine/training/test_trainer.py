"""The behaviour of complete fits, on synthetic scenes."""

import numpy as np
import pytest
import torch

from hsimamba_plugin.accuracy.metrics import compute_calibration_error
from support.engine_driver import classify_cube, make_field_scene, make_random_mask, train_model

pytestmark = pytest.mark.slow


def train_on_random_pixels(job, cube, truth, epochs=10, **options):
    label_mask = make_random_mask(truth.shape)
    return train_model(job, cube, truth, label_mask, epochs=epochs, **options).model


def find_correct_pixels(model, cube, truth):
    return classify_cube(model, cube).class_indices == truth


def test_fit_smooths_noisy_fields_with_both_scan_directions(engine_job):
    cube, truth = make_field_scene(noise=600)
    model = train_on_random_pixels(engine_job, cube, truth)
    accuracy = find_correct_pixels(model, cube, truth).mean()
    assert model.get_summary().detail == "coarse"
    assert accuracy > 0.87
    for ablations in (["forward"], ["forward", "backward"]):
        ablated_model = train_on_random_pixels(engine_job, cube, truth, without=ablations)
        assert accuracy > find_correct_pixels(ablated_model, cube, truth).mean() + 0.1


def test_fit_disables_smoothing_when_neighbours_are_unrelated(engine_job):
    cube, truth = make_field_scene(noise=120)
    order = np.random.default_rng(0).permutation(truth.size)
    cube = cube.reshape(len(cube), -1)[:, order].reshape(cube.shape)
    truth = truth.flat[order].reshape(truth.shape)
    model = train_on_random_pixels(engine_job, cube, truth)
    assert model.get_summary().detail == "fine"
    assert find_correct_pixels(model, cube, truth).mean() > 0.95


@pytest.mark.parametrize("noise", [100, 200])
def test_fit_preserves_thin_objects_when_labels_lie_inside_fields(engine_job, noise):
    cube, field_classes = make_field_scene(96, noise=noise)
    class_spectra = make_field_scene(noise=0)[0][:, 0, ::12].astype(int)
    label_mask = np.zeros(field_classes.shape, bool)
    for row, col in np.ndindex(3, 4):
        label_mask[31 + 24 * row : 35 + 24 * row, 4 + 12 * col : 9 + 12 * col] = True
    # Single pixels, and roads one pixel wide, of another class than the surrounding field.
    is_thin = make_random_mask(field_classes.shape, 0.03, seed=3)
    is_thin[5::12] = True
    is_thin[:, 1::24] = True
    is_thin &= ~label_mask
    truth = np.where(is_thin, (field_classes + 2) % 4, field_classes)
    cube = (cube - class_spectra[:, field_classes] + class_spectra[:, truth]).astype(np.uint16)

    model = train_model(engine_job, cube, truth, label_mask, epochs=15).model
    is_correct = find_correct_pixels(model, cube, truth)
    assert is_correct[is_thin].mean() > 0.9
    assert is_correct[~is_thin].mean() > 0.95


def test_fit_preserves_small_objects_of_rare_class(engine_job):
    cube, truth = make_field_scene(72, noise=400)
    is_object = make_random_mask(truth.shape, 0.012, seed=3)
    is_object[40, :] = True  # a road, one pixel wide
    cube[::2, is_object] += 1300
    truth[is_object] = 4
    label_mask = make_random_mask(truth.shape)
    model = train_model(engine_job, cube, truth, label_mask, epochs=15).model
    is_correct = find_correct_pixels(model, cube, truth)
    assert is_correct[is_object & ~label_mask].mean() > 0.95
    assert is_correct[~is_object].mean() > 0.9


def test_fit_reduces_speckle_with_each_coarser_detail(engine_job):
    cube, truth = make_field_scene(noise=500)
    speckle = {}
    for detail in ("fine", "medium", "coarse"):
        model = train_on_random_pixels(engine_job, cube, truth, detail=detail)
        assert model.get_summary().detail == detail
        speckle[detail] = np.mean(np.diff(classify_cube(model, cube).class_indices) != 0)
    assert speckle["fine"] > 2 * speckle["medium"]
    assert speckle["medium"] > speckle["coarse"]


@pytest.mark.parametrize(
    "options",
    [{"detail": "fine"}, {"architecture": "published", "patch_size": 1}],
    ids=["default", "published"],
)
def test_fit_calibrates_confidence(engine_job, options):
    cube, truth = make_field_scene(noise=600)
    label_mask = make_random_mask(truth.shape, 0.3)
    model = train_model(engine_job, cube, truth, label_mask, epochs=15, **options).model
    prediction = classify_cube(model, cube)
    is_correct = (prediction.class_indices == truth)[~label_mask]
    assert is_correct.mean() < 0.8
    assert compute_calibration_error(prediction.confidence[~label_mask], is_correct) < 0.1


def test_fit_gives_low_confidence_to_novel_spectra(engine_job):
    cube, truth = make_field_scene(noise=60)
    model = train_on_random_pixels(engine_job, cube, truth)
    cube[:, :8, :8] = 9000  # a cloud
    prediction = classify_cube(model, cube)
    assert prediction.is_novel[:8, :8].all()
    assert prediction.confidence[:8, :8].max() < 0.2
    assert prediction.is_novel[12:].mean() < 0.02
    assert prediction.confidence[12:].mean() > 0.8


def test_fit_depends_on_seed_alone_and_restores_random_state(engine_job):
    cube, truth = make_field_scene()
    random_state = torch.get_rng_state()

    def serialize_fit(seed):
        model = train_on_random_pixels(engine_job, cube, truth, epochs=3, seed=seed)
        return model.serialize({}).tobytes()

    assert serialize_fit(1) == serialize_fit(1) != serialize_fit(2)
    assert torch.equal(random_state, torch.get_rng_state())
