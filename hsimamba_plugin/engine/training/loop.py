"""The training loop of all architectures: AdamW on the cross entropy of soft targets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from .config import AdamConfig


@dataclass(frozen=True)
class Batch:
    """The samples of one optimisation step.

    Attributes:
        inputs: The network's input, in its own layout.
        targets: Probabilities, shape (class, sample). A column's sum is that sample's weight.
        labelled_count: The number of samples, at the start, on which accuracy is measured.
    """

    inputs: Tensor
    targets: Tensor
    labelled_count: int


@dataclass(frozen=True)
class Schedule:
    """The batches and the learning rates of one fit.

    Attributes:
        epochs: The number of epochs.
        steps_per_epoch: The number of batches that `iterate_batches` yields.
        iterate_batches: Yields the batches of one epoch.
        get_learning_rate: Maps the completed fraction of training to the learning rate.
        weight_decay: Decoupled weight decay.
    """

    epochs: int
    steps_per_epoch: int
    iterate_batches: Callable[[], Iterator[Batch]]
    get_learning_rate: Callable[[float], float]
    weight_decay: float = 0.0


class LearningCurve(NamedTuple):
    """The history of one fit.

    Attributes:
        losses: Each epoch's mean cross entropy.
        accuracies: Each epoch's accuracy on the labelled samples.
    """

    losses: list[float]
    accuracies: list[float]


def train_network(
    network: nn.Module,
    schedule: Schedule,
    config: AdamConfig,
    report_progress: Callable[[float], None],
) -> LearningCurve:
    """Train a network in place, and leave it in training mode.

    Args:
        network: Maps a batch's inputs to logits, shape (class, sample).
        schedule: The batches and the learning rates.
        config: The optimiser's hyperparameters.
        report_progress: Called before each step with the completed fraction. It may raise to
            cancel training.
    """
    parameters = list(network.train().parameters())
    optimizer = _AdamW(parameters, schedule.weight_decay, config)
    curve = LearningCurve([], [])
    step = 0
    for _ in range(schedule.epochs):
        losses = []
        labelled_logits = []
        labelled_targets = []
        for batch in schedule.iterate_batches():
            progress = step / (schedule.epochs * schedule.steps_per_epoch)
            report_progress(progress)
            logits = network(batch.inputs)
            # A leading axis puts the classes on axis 1, where cross_entropy expects them.
            loss = functional.cross_entropy(logits[None], batch.targets[None])
            gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
            optimizer.update_parameters(gradients, schedule.get_learning_rate(progress))
            losses.append(loss.detach())
            labelled_logits.append(logits.detach().T[: batch.labelled_count])
            labelled_targets.append(batch.targets.T[: batch.labelled_count])
            step += 1
        predicted_classes = torch.cat(labelled_logits).argmax(dim=1)
        true_classes = torch.cat(labelled_targets).argmax(dim=1)
        curve.losses.append(float(torch.stack(losses).mean()))
        curve.accuracies.append(float((predicted_classes == true_classes).float().mean()))
    return curve


class _AdamW:
    """The optimiser state for torch's functional AdamW.

    `torch.optim.AdamW` runs the same kernel, but imports `torch._dynamo`. With torch 2.16 that
    adds 1.1 s of CPU time to a process's first fit, on top of 1.5 s for importing torch.
    """

    def __init__(
        self, parameters: Sequence[Tensor], weight_decay: float, config: AdamConfig
    ) -> None:
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._config = config
        self._first_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._step_counts = [parameter.new_zeros(()) for parameter in parameters]

    @torch.no_grad()
    def update_parameters(self, gradients: Sequence[Tensor | None], learning_rate: float) -> None:
        """Take one step. A parameter whose gradient is None is left unchanged."""
        indices = [index for index, gradient in enumerate(gradients) if gradient is not None]
        adamw(
            params=[self._parameters[index] for index in indices],
            grads=[gradient.contiguous() for gradient in gradients if gradient is not None],
            exp_avgs=[self._first_moments[index] for index in indices],
            exp_avg_sqs=[self._second_moments[index] for index in indices],
            max_exp_avg_sqs=[],
            state_steps=[self._step_counts[index] for index in indices],
            fused=True,
            amsgrad=False,
            beta1=self._config.betas[0],
            beta2=self._config.betas[1],
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=self._config.epsilon,
            maximize=False,
        )
