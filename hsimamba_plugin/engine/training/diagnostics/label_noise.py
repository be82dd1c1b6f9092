"""Leave-one-group-out predictions, from which mislabelled features are detected."""

from torch import Tensor
from torch.nn import functional

from ..calibration import fit_inverse_temperature
from ..config import TrainingConfig
from ..dataset import LabelTensors, PixelDataset
from ..pseudolabels.kernel_classifier import KernelClassifier
from ..sampling import sample_balanced


def predict_leave_one_group_out(
    dataset: PixelDataset,
    labels: LabelTensors,
    class_count: int,
    channel_count: int,
    config: TrainingConfig,
) -> tuple[Tensor, Tensor]:
    """Predict a sample of the labels, each from the other groups alone.

    Args:
        dataset: The pixels.
        labels: The training labels.
        class_count: The number of the model's classes.
        channel_count: The number of leading features that are the pixel's own channels.
        config: The training configuration.

    Returns:
        The sample's indices into `labels`, and its calibrated probabilities, shape (label, class).
    """
    subset = sample_balanced(labels.renumber_pixels(), config.sampling)
    features = dataset.features[labels.pixel_indices]
    features[:, channel_count:] *= config.label_noise.neighbourhood_gain
    one_hot = functional.one_hot(subset.class_indices, class_count).float()
    classifier = KernelClassifier(
        config.label_noise.classifier,
        features,
        subset,
        one_hot,
        coordinates=dataset.coordinates[labels.pixel_indices],
    )
    scores = classifier.predict_leave_one_group_out().T
    inverse_temperature = fit_inverse_temperature(scores, one_hot.T, config.calibration)
    return subset.pixel_indices, (inverse_temperature * scores).softmax(dim=0).T
