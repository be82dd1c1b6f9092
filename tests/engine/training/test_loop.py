import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from hsimamba_plugin.engine.training.config import AdamConfig
from hsimamba_plugin.engine.training.loop import Batch, Schedule, train_network


class LinearClassifier(nn.Linear):
    def __init__(self):
        super().__init__(5, 3)
        self.unused = nn.Parameter(torch.ones(2))

    def forward(self, inputs):
        return super().forward(inputs).T


@pytest.mark.slow  # torch.optim imports the compiler
def test_train_network_matches_torch_adamw_on_weighted_soft_targets():
    inputs = torch.randn(40, 5)
    targets = torch.randn(3, 40).softmax(dim=0) * torch.rand(40)
    network = LinearClassifier()
    reference = copy.deepcopy(network)
    schedule = Schedule(10, 1, lambda: iter([Batch(inputs, targets, 40)]), lambda _: 0.05, 0.1)
    curve = train_network(network, schedule, AdamConfig(), lambda _: None)

    optimizer = torch.optim.AdamW(reference.parameters(), lr=0.05, weight_decay=0.1)
    expected_losses = []
    for _ in range(10):
        optimizer.zero_grad()
        loss = functional.cross_entropy(reference(inputs).T, targets.T)
        loss.backward()
        optimizer.step()
        expected_losses.append(loss.item())
    assert curve.losses == pytest.approx(expected_losses, rel=1e-5)
    torch.testing.assert_close(network.state_dict(), reference.state_dict())


def test_train_network_reports_progress_and_accuracy_of_labelled_samples():
    network = LinearClassifier()
    inputs = torch.randn(10, 5)
    class_indices = network(inputs).argmax(dim=0)
    class_indices[3:] = (class_indices[3:] + 1) % 3
    batch = Batch(inputs, torch.eye(3)[class_indices].T, labelled_count=4)
    progress = []
    schedule = Schedule(2, 2, lambda: iter([batch, batch]), lambda _: 0.0)
    curve = train_network(network, schedule, AdamConfig(), progress.append)
    assert progress == [0, 0.25, 0.5, 0.75]
    assert curve.accuracies == [0.75, 0.75]
