import pytest
import torch

from hsimamba_plugin.engine.training.augmentation import RadiometricAugmentation
from hsimamba_plugin.engine.training.config import TrainingConfig
from hsimamba_plugin.engine.training.pseudolabels.labeller import PseudoLabels
from hsimamba_plugin.engine.training.schedules import (
    build_published_schedule,
    prepare_scan_schedule,
)

CONFIG = TrainingConfig()


def prepare_schedule(scene, labels):
    uniform_pseudolabels = PseudoLabels(torch.zeros(4, 48 * 48), 0.5, 1.0, torch.zeros(4, 4))
    augmentation = RadiometricAugmentation(scene.network.encoder, CONFIG.augmentation)
    return prepare_scan_schedule(
        scene.network, scene.dataset, labels, uniform_pseudolabels, None, augmentation, 2, CONFIG
    )


def test_scan_schedule_puts_real_labels_before_pseudolabels(scene):
    schedule = prepare_schedule(scene, scene.labels)
    batches = list(schedule.iterate_batches())
    assert len(batches) == schedule.steps_per_epoch == 20
    for batch in batches:
        assert batch.labelled_count == 128
        assert batch.targets.amax(dim=0).tolist() == [1] * 128 + [0.25] * 256


def test_scan_schedule_warms_up_then_decays_to_zero(scene):
    schedule = prepare_schedule(scene, scene.labels)
    rates = [schedule.get_learning_rate(progress) for progress in (0, 0.1, 0.5, 1)]
    assert rates == pytest.approx([5e-4, 6.5e-3, 5e-3, 0])


def test_scan_schedule_preserves_logits_of_inherited_weights(scene):
    config = CONFIG.with_overrides({"scan.transform_cutoff": 1e-7})
    pseudolabels = PseudoLabels(torch.eye(4)[scene.truth].T * 5, 0.5, 1.0, torch.zeros(4, 4))
    augmentation = RadiometricAugmentation(scene.network.encoder, config.augmentation)
    logits = []
    for labels in (scene.labels, scene.labels.select_rows(scene.labels.class_indices < 2)):
        prepare_scan_schedule(
            scene.network, scene.dataset, labels, pseudolabels, None, augmentation, 1, config
        )
        logits.append(scene.network(scene.dataset.features.T))
    torch.testing.assert_close(logits[1], logits[0], atol=1e-3, rtol=0)


def test_published_schedule_yields_each_label_in_six_orientations(scene):
    labels = scene.labels.select_rows(torch.arange(7))
    schedule = build_published_schedule(scene.network, scene.dataset, labels, None, 1, CONFIG)
    batches = list(schedule.iterate_batches())
    assert [len(batch.inputs) for batch in batches] == [32, 10]
    class_counts = sum(batch.targets.sum(dim=1) for batch in batches)
    assert class_counts.tolist() == (6 * labels.class_indices.bincount(minlength=4)).tolist()
