"""A model on simulated images of other days: the accuracy that it loses, and whether it warns.

The model is trained on the black squares of a checkerboard, and classifies the white squares.
Cubes have shape (band, row, col), and wavelengths, in nanometres, shape (band, 1, 1).
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ...rasters import write_raster
from ...tables import print_table
from ..experiment import PRODUCT, Experiment, Metrics, Results, compute_accuracy
from ..product import Product
from ..sampling import list_class_codes
from ..scenes import Scene, load_image, select_scenes

MAX_ACCEPTABLE_LOSS = 10  # points of accuracy; a map that loses more should cause a warning
_SQUARE_SIZE = 25  # pixels
_ACQUISITION = "Another acquisition"
# Centre and width in nanometres, and optical depth, of each water vapour absorption band.
_VAPOUR_BANDS = ((720, 12, 0.1), (820, 15, 0.1), (940, 30, 0.7), (1130, 35, 0.8), (1380, 60, 2))
_CLOUD_CODE = -1  # in the truth; no class is correct under a cloud


def compute_vapour_depth(wavelengths: np.ndarray) -> np.ndarray:
    """Return the optical depth of water vapour at `wavelengths`."""
    return sum(
        depth * np.exp(-(((wavelengths - centre) / width) ** 2))
        for centre, width, depth in _VAPOUR_BANDS
    )


def simulate_acquisition(
    cube: np.ndarray, wavelengths: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Vary illumination, aerosol, water vapour, calibration, smile, view angle and noise."""
    median_spectrum = np.nanmedian(cube, axis=(1, 2), keepdims=True)
    cross_track = np.linspace(-1, 1, cube.shape[2])
    aerosol_depth = rng.uniform(-0.1, 0.2) * (wavelengths / 550) ** -rng.uniform(0.8, 1.8)
    vapour_depth = rng.uniform(-0.15, 0.15) * compute_vapour_depth(wavelengths)
    path_radiance = 0.5 * aerosol_depth.clip(0) * median_spectrum
    cube = cube * rng.uniform(0.6, 1.4) * np.exp(-aerosol_depth - vapour_depth) + path_radiance
    cube *= 1 + 0.03 * np.sin(wavelengths / rng.uniform(60, 200))
    if len(cube) > 40:  # a spectral shift only applies to contiguous bands
        cube += np.gradient(cube, axis=0) * (rng.uniform(-0.25, 0.25) + 0.05 * cross_track**2)
    cube *= 1 + rng.uniform(-0.05, 0.05) * cross_track + rng.uniform(0, 0.05) * cross_track**2
    return cube + 0.002 * median_spectrum * rng.standard_normal(cube.shape, np.float32)


def simulate_season(
    cube: np.ndarray,
    wavelengths: np.ndarray,
    truth: np.ndarray,
    strength: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move each class by the fraction `strength` towards a random class, and vary its gain."""
    class_masks = {code: truth == code for code in list_class_codes(truth)}
    class_means = np.stack([cube[:, mask].mean(axis=1) for mask in class_masks.values()])
    changed = cube.copy()
    for (code, mask), class_mean in zip(class_masks.items(), class_means, strict=True):
        gain = 1 + 0.4 * strength * np.sin(wavelengths[..., 0] / rng.uniform(100, 300) + code)
        offset = strength * (rng.choice(class_means) - class_mean)
        changed[:, mask] = (cube[:, mask] + offset[:, None]) * gain
    return changed


def generate_cases(
    cube: np.ndarray, wavelengths: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each kind of change, the changed cube, and the labels that its map should have."""
    yield "Unchanged", cube, truth
    for code in np.argsort(-np.bincount(truth[truth > 0]))[:2]:
        yield "One class only", np.where(truth == code, cube, np.nan), truth * (truth == code)
    for _ in range(3):
        yield _ACQUISITION, simulate_acquisition(cube, wavelengths, rng), truth

    median_spectrum = np.nanmedian(cube, axis=(1, 2), keepdims=True)
    cloud_spectrum = 2.5 * np.percentile(median_spectrum, 80) * (wavelengths / 550) ** -0.5
    for cloud_fraction in (0.02, 0.3):
        random_field = ndimage.gaussian_filter(rng.normal(size=truth.shape), 6)
        is_cloud = random_field > np.quantile(random_field[truth > 0], 1 - cloud_fraction)
        clouds = 0.2 * cube + cloud_spectrum * rng.uniform(0.7, 1, truth.shape)
        expected = np.where(is_cloud & (truth > 0), _CLOUD_CODE, truth)
        yield f"{cloud_fraction:.0%} cloud", np.where(is_cloud, clouds, cube), expected

    black_body = wavelengths**-5 / np.expm1(2490 / wavelengths)  # at the sun's temperature
    irradiance = black_body * np.exp(-compute_vapour_depth(wavelengths))
    yield "Radiance", (cube + 0.1 * median_spectrum) * irradiance / irradiance.mean(), truth
    for strength in (0.1, 0.5):
        changed = simulate_season(cube, wavelengths, truth, strength, rng)
        yield f"Season, {strength:.0%} moved", changed, truth


def score_product(product: Product, scene: Scene, seed: int) -> Metrics:
    """Return the loss and the warning of each case, as "loss|N|KIND" and "warned|N|KIND".

    The metric named `PRODUCT` is the mean loss on another acquisition, so lower is better.
    """
    image = load_image(scene.image_path)
    cube = np.where(image.valid_mask, image.cube, np.nan)
    wavelengths = np.array(image.wavelengths or np.geomspace(440, 2300, len(cube)))[:, None, None]
    truth = scene.load_truth()
    is_black = (np.indices(truth.shape) // _SQUARE_SIZE).sum(axis=0) % 2 == 0
    source_path = write_raster(product.directory / "source.tif", np.where(is_black, cube, np.nan))
    product.train(source_path, truth * is_black, seed=seed)

    cube = np.where(is_black, np.nan, cube)
    test = truth * ~is_black * np.isin(truth, truth[is_black])
    unchanged_map, _ = product.classify(cube)
    metrics = {}
    cases = generate_cases(cube, wavelengths, test, np.random.default_rng(seed))
    for case_index, (kind, changed_cube, expected) in enumerate(cases):
        class_map, has_warning = product.classify(changed_cube)
        reference_accuracy = compute_accuracy(unchanged_map, test * (expected != 0))
        loss = reference_accuracy - compute_accuracy(class_map, expected)
        metrics[f"loss|{case_index}|{kind}"] = loss
        metrics[f"warned|{case_index}|{kind}"] = float(has_warning)
    losses = [loss for loss, _ in group_cases([metrics])[_ACQUISITION]]
    return {PRODUCT: float(np.mean(losses))} | metrics


def group_cases(runs: list[Metrics]) -> dict[str, list[tuple[float, float]]]:
    """Return the loss and the warning flag of each case in `runs`, by kind of change."""
    cases = defaultdict(list)
    for metrics in runs:
        for name, loss in metrics.items():
            if name.startswith("loss|"):
                has_warning = metrics[name.replace("loss|", "warned|")]
                cases[name.rpartition("|")[2]].append((loss, has_warning))
    return cases


def print_summary(results: Results) -> None:
    """Print the losses by kind of change, and how many bad and good maps caused a warning."""
    rows = []
    all_runs = [metrics for runs in results.values() for metrics in runs]
    for kind, cases in group_cases(all_runs).items():
        losses, warnings = np.transpose(cases)
        is_bad = losses > MAX_ACCEPTABLE_LOSS
        counts = [f"{warnings[mask].sum():.0f} of {mask.sum()}" for mask in (is_bad, ~is_bad)]
        rows.append([kind, f"{losses.mean():.1f}", f"{losses.max():.1f}", *counts])
    header = ["Image", "Mean loss", "Largest loss", "Bad maps warned of", "Good maps warned of"]
    print_table("Points of overall accuracy lost on other images", header, rows)


REUSE = Experiment(
    name="reuse",
    scenes=select_scenes(
        *("pines", "potsdam", "berlin", "jasper", "houston2018", "slovenia_date2", "ksc"),
        *("raleigh", "para", "pavia_university", "muufl", "dioni"),
    ),
    seed_count=1,
    score_product=score_product,
    print_summary=print_summary,
)
