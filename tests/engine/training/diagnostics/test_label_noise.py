from dataclasses import replace

import torch

from hsimamba_plugin.engine.training.config import TrainingConfig
from hsimamba_plugin.engine.training.diagnostics.label_noise import predict_leave_one_group_out


def test_predict_leave_one_group_out_recovers_true_class_of_mislabelled_group(scene):
    is_mislabelled = scene.labels.group_ids == 0
    labels = replace(scene.labels, class_indices=scene.labels.class_indices + is_mislabelled)
    channel_count = scene.network.encoder.channel_count
    rows, probabilities = predict_leave_one_group_out(
        scene.dataset, labels, 4, channel_count, TrainingConfig()
    )
    assert len(rows) == len(labels)
    assert (probabilities[is_mislabelled[rows]].argmax(dim=1) == 0).all()
    torch.testing.assert_close(probabilities.sum(dim=1), torch.ones(len(rows)))
