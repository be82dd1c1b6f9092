"""Detection of mislabelled training features, by leave-one-feature-out prediction."""

from dataclasses import replace

import numpy as np

from ....accuracy.report.content import MislabelledFeature
from ....protocol import Trainer
from ..dataset import TrainingDataset

# Bounds on a feature's mean probabilities: of the predicted class, and of its labelled class.
_MIN_PREDICTED_PROBABILITY = 0.8
_MAX_LABELLED_PROBABILITY = 0.08
# With fewer features in its class, a mislabelled feature cannot be told from an atypical one.
_MIN_FEATURES_PER_CLASS = 3


def find_mislabelled_features(
    dataset: TrainingDataset, trainer: Trainer
) -> list[MislabelledFeature] | None:
    """Find the features that the other features confidently predict as a different class.

    Args:
        dataset: The training data.
        trainer: The engine's trainer for that data.

    Returns:
        The features, the most confident prediction first. None for a label raster or one class.
    """
    labels = dataset.labels
    class_count = len(labels.classes)
    if (labels.feature_ids < 0).all() or class_count == 1:
        return None
    # The class is part of the key because the layers of two images may use the same feature ids.
    keys = labels.feature_ids * class_count + labels.class_indices
    group_keys, group_ids = np.unique(keys, return_inverse=True)
    feature_ids, feature_classes = np.divmod(group_keys, class_count)
    features_per_class = np.bincount(feature_classes)
    result = trainer.predict_leave_one_group_out(replace(dataset.label_set, group_ids=group_ids))
    sampled_group_ids = group_ids[result.label_indices]

    scored_features = []
    for group_id in np.unique(sampled_group_ids):
        probabilities = result.probabilities[sampled_group_ids == group_id]
        mean_probabilities = probabilities.mean(axis=0)
        labelled_class = int(feature_classes[group_id])
        predicted_class = int(mean_probabilities.argmax())
        if (
            features_per_class[labelled_class] >= _MIN_FEATURES_PER_CLASS
            and mean_probabilities[predicted_class] > _MIN_PREDICTED_PROBABILITY
            and mean_probabilities[labelled_class] < _MAX_LABELLED_PROBABILITY
        ):
            feature = MislabelledFeature(
                feature_id=int(feature_ids[group_id]),
                class_index=labelled_class,
                predicted_class_index=predicted_class,
                pixel_fraction=float(np.mean(probabilities.argmax(axis=1) == predicted_class)),
            )
            scored_features.append((mean_probabilities[predicted_class], feature))
    scored_features.sort(key=lambda pair: -pair[0])
    return [feature for _, feature in scored_features]
