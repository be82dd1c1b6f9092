"""The output paths and the results of jobs. The field names of the API's results are public."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MapPaths:
    """The paths of a class map and its companion rasters. None marks one that was not requested.

    Attributes:
        classes: The class map.
        confidence: The confidence raster.
        probabilities: The raster with one probability band per class.
        score: The raster of similarity to the trained classes, from 0 to 1.
    """

    classes: str
    confidence: str | None = None
    probabilities: str | None = None
    score: str | None = None


@dataclass(frozen=True)
class ReportPaths:
    """The paths of an accuracy report's files. None marks one that was not requested.

    Attributes:
        html: The HTML report.
        json: The report's data as JSON.
        matrix: The confusion matrix as CSV.
    """

    html: str | None = None
    json: str | None = None
    matrix: str | None = None


@dataclass(frozen=True)
class Scores:
    """The accuracy of a map. All values are None if it was not assessed.

    Attributes:
        overall_accuracy: The fraction of correctly classified samples.
        average_accuracy: The mean of the classes' producer's accuracies, as a fraction.
        kappa: Cohen's kappa.
    """

    overall_accuracy: float | None = None
    average_accuracy: float | None = None
    kappa: float | None = None


@dataclass(frozen=True)
class SceneFit:
    """How an image compares with a model's training scene, and the radiometric shift between them.

    Attributes:
        fits: Whether the image is within the model's training distribution.
        explained: The inlier fraction: pixels that resemble training spectra after correction.
        corrected: Whether a radiometric correction was applied.
        light: The image's median gain relative to the training scene.
        colour: The ratio of the 90th to the 10th percentile of the per-band gains.
        haze: The path radiance: the offset in the shortest wavelengths, as a fraction of the
            training scene's RMS value there.
        shift: The shift of the band centres, in units of the band spacing.
    """

    fits: bool
    explained: float
    corrected: bool = False
    light: float = 1.0
    colour: float = 1.0
    haze: float = 0.0
    shift: float = 0.0


@dataclass(frozen=True)
class Finished:
    """The outputs of `finish`. None marks a file that was not requested.

    Attributes:
        classes: The path of the post-processed class map.
        polygons: The path of the polygons, with the layer name if the GeoPackage has other layers.
        areas: The path of the area table.
        hectares: The area of each class by name, or None if the map has no CRS.
    """

    classes: str
    polygons: str | None = None
    areas: str | None = None
    hectares: dict[str, float] | None = None
