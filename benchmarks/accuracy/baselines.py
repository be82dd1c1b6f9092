"""The classical classifiers and detectors that the product is compared with."""

import numpy as np
from scipy import ndimage
from sklearn.covariance import ShrunkCovariance
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from .sampling import list_class_codes
from .scenes import Image

CLASSIFIER_NAMES = ("forest", "forest + filter", "SVM", "SVM + filter", "SVM + context")
DETECTOR_NAMES = ("matched filter", "ACE")
_FILTER_SIZE = 7  # pixels
_CONTEXT_SIGMA = 2  # pixels
_CONTEXT_COMPONENT_COUNT = 30


def apply_majority_filter(class_map: np.ndarray) -> np.ndarray:
    """Return the most frequent class of `class_map` in each pixel's 7 x 7 neighbourhood."""
    codes = list_class_codes(class_map)
    frequencies = [
        ndimage.uniform_filter((class_map == code).astype(float), _FILTER_SIZE, mode="constant")
        for code in codes
    ]
    return codes[np.round(frequencies, 6).argmax(axis=0)]  # rounding makes ties exact


def compute_context_features(spectra: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return half-whitened principal components, joined with their Gaussian-smoothed values.

    Args:
        spectra: Standardised spectra of the valid pixels, shape (pixel, band).
        valid_mask: The positions of those pixels, shape (row, col).
    """
    pca = PCA(min(_CONTEXT_COMPONENT_COUNT, spectra.shape[1]), random_state=0)
    components = pca.fit_transform(spectra) / (pca.explained_variance_ + 1e-9) ** 0.25
    component_image = np.zeros((*valid_mask.shape, pca.n_components), np.float32)
    component_image[valid_mask] = components
    weighted_sums = ndimage.gaussian_filter(component_image, (_CONTEXT_SIGMA, _CONTEXT_SIGMA, 0))
    weights = ndimage.gaussian_filter(valid_mask.astype(np.float32), _CONTEXT_SIGMA)
    return np.hstack([components, weighted_sums[valid_mask] / weights[valid_mask, None]])


def classify_with_baselines(
    image: Image, train: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the class map of each of `CLASSIFIER_NAMES`.

    Args:
        image: The image to classify.
        train: The training label raster.
        test: The test label raster. The maps are only computed where it is labelled.
    """
    valid_mask = image.valid_mask
    labels = train[valid_mask]
    is_labelled = labels > 0
    spectra = image.cube[:, valid_mask].T
    spectra = StandardScaler().fit(spectra[is_labelled]).transform(spectra)
    predicted_mask = valid_mask & ndimage.maximum_filter(test > 0, _FILTER_SIZE)

    def predict_map(classifier: SVC | RandomForestClassifier, features: np.ndarray) -> np.ndarray:
        classifier.fit(features[is_labelled], labels[is_labelled])
        class_map = np.zeros_like(train)
        class_map[predicted_mask] = classifier.predict(features[predicted_mask[valid_mask]])
        return class_map

    forest_map = predict_map(RandomForestClassifier(100, random_state=0, n_jobs=-1), spectra)
    svm_map = predict_map(SVC(C=100), spectra)
    return {
        "forest": forest_map,
        "forest + filter": apply_majority_filter(forest_map),
        "SVM": svm_map,
        "SVM + filter": apply_majority_filter(svm_map),
        "SVM + context": predict_map(SVC(C=100), compute_context_features(spectra, valid_mask)),
    }


def copy_nearest_label(train: np.ndarray) -> np.ndarray:
    """Return the map that gives each pixel the class of the nearest labelled pixel in `train`."""
    _, (rows, cols) = ndimage.distance_transform_edt(train == 0, return_indices=True)
    return train[rows, cols]


def detect_with_baselines(image: Image, target_mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return the score raster of each of `DETECTOR_NAMES`.

    Args:
        image: The image to search. All its valid pixels form the background.
        target_mask: The pixels whose mean is the target spectrum.
    """
    background = ShrunkCovariance(shrinkage=1e-6).fit(
        image.cube[:, image.valid_mask].T.astype(float)
    )
    deviations = image.cube.transpose(1, 2, 0) - background.location_
    projected = deviations @ background.precision_
    matched_filter = projected @ deviations[target_mask].mean(axis=0)
    mahalanobis_distances = np.sqrt((projected * deviations).sum(axis=2))
    return {"matched filter": matched_filter, "ACE": matched_filter / mahalanobis_distances}
