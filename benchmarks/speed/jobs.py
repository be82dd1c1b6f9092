"""Each job as arguments of the command and of qgis_process, and the input files that it needs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsimamba_plugin import api
from support import sensor_products

from ..rasters import write_raster
from .landscape import Landscape
from .tiled_example import EXAMPLE_IMAGE, EXAMPLE_LABELS

Files = dict[str, str]  # each placeholder's path; "out" is the outputs' path without a suffix

_FILE_NAMES = {
    "labels": "labels.gpkg",
    "target": "target.gpkg",
    "reference": "reference.gpkg",
    "height": "height.tif",
    "scl": "SCL.tif",
    "library": "library.sli",
    "stack": "stack.vrt",
    "model": "model.hsimamba",
    "stack_model": "stack.hsimamba",
    "map": "map.tif",
    "product": "product.h5",
    "out": "out/result",
}


@dataclass(frozen=True)
class Job:
    """One job, as templates whose placeholders in braces are keys of `Files`.

    Attributes:
        command: The arguments of the command, or None if only QGIS has this job.
        algorithm: The algorithm's name, followed by its "NAME=value" arguments.
    """

    command: str | None
    algorithm: str

    def format_command(self, files: Files) -> list[str]:
        """Return the command's arguments for `files`."""
        return [argument.format(**files) for argument in (self.command or "").split()]

    def format_algorithm(self, files: Files) -> tuple[str, list[str]]:
        """Return the algorithm's name and its arguments for `files`."""
        name, *arguments = (argument.format(**files) for argument in self.algorithm.split())
        return name, arguments


def define_classify_job(
    flags: str = "", parameters: str = "", image: str = "image", model: str = "model"
) -> Job:
    """Return a job with further `flags` and `parameters`, on the files `image` and `model`."""
    return Job(
        f"classify {{{image}}} -m {{{model}}} -o {{out}}.tif --no-resume {flags}",
        f"classify INPUT={{{image}}} MODEL={{{model}}} OUTPUT={{out}}.tif {parameters}",
    )


def define_train_job(labels: str, flags: str = "", parameters: str = "") -> Job:
    """Return a job that trains on the file `labels`, with further `flags` and `parameters`."""
    return Job(
        f"train {{image}} -t {{{labels}}} -f code -m {{out}}.hsimamba --map {{out}}.tif "
        f"--report {{out}}.html {flags}",
        f"trainandclassify INPUT={{image}} TRAINING={{{labels}}} CLASS_FIELD=code "
        f"OUTPUT={{out}}.tif OUTPUT_REPORT={{out}}.html {parameters}",
    )


JOBS = {
    "classify": define_classify_job(),
    "classify, with confidence": define_classify_job(
        "--confidence", "OUTPUT_CONFIDENCE={out}_c.tif"
    ),
    "classify, with Other": define_classify_job("--other-threshold 0.5", "OTHER_THRESHOLD=0.5"),
    "classify, under clouds": define_classify_job(
        "--mask {scl} --mask-buffer 3", "MASK={scl} MASK_BUFFER=3"
    ),
    "classify, in polygons": define_classify_job(
        "--mask-polygons {labels}", "MASK_POLYGONS={labels}"
    ),
    "classify a stack": define_classify_job(image="stack", model="stack_model"),
    "train and classify": define_train_job("labels"),
    "one target": define_train_job("target", "--score", "OUTPUT_SCORE={out}_score.tif"),
    "train from a library": Job(
        "train {image} --training-library {library} -m {out}.hsimamba",
        "train INPUT={image} TRAINING_LIBRARY={library} OUTPUT_MODEL={out}.hsimamba",
    ),
    "suggest": Job(None, "suggest INPUT={image} MODEL={model} TRAINING={labels} OUTPUT={out}.gpkg"),
    "export spectra": Job(
        "spectra {image} -t {labels} -f code -o {out}.sli",
        "exportspectra INPUT={image} TRAINING={labels} CLASS_FIELD=code OUTPUT={out}.sli",
    ),
    "stack": Job(
        "stack {image} {height} -o {out}.vrt",
        "stack INPUTS={image} INPUTS={height} OUTPUT={out}.vrt",
    ),
    "import": Job(
        "import {product} -o {out}.tif", "importproduct INPUT={product} OUTPUT={out}.tif"
    ),
    "finish": Job(
        "finish {map} -o {out}.tif --min-area 1",
        "finish INPUT={map} MIN_AREA=1 OUTPUT={out}.tif",
    ),
    "finish, with polygons and zones": Job(
        "finish {map} -o {out}.tif --min-area 1 --polygons {out}.gpkg --zones {labels} "
        "--areas {out}_ha.csv",
        "finish INPUT={map} MIN_AREA=1 OUTPUT={out}.tif OUTPUT_POLYGONS={out}.gpkg ZONES={labels} "
        "OUTPUT_AREAS={out}_ha.csv",
    ),
    "sample points": Job(None, "samplepoints INPUT={map} OUTPUT={out}.gpkg"),
    "assess": Job(
        "assess {map} -r {reference} -f code --report {out}.html",
        "assess INPUT={map} REFERENCE={reference} CLASS_FIELD=code OUTPUT_REPORT={out}.html",
    ),
}

# These run on the example.
FIRST_MAP_JOBS = {
    "with the estimate": define_train_job("labels"),
    "with validation labels": define_train_job(
        "labels", "--validation {reference}", "VALIDATION={reference}"
    ),
}


def get_example_files(directory: Path) -> Files:
    """Return the files of `FIRST_MAP_JOBS`, with their outputs in `directory`."""
    return {
        "image": str(EXAMPLE_IMAGE),
        "labels": f"{EXAMPLE_LABELS}|layername=training",
        "reference": f"{EXAMPLE_LABELS}|layername=validation",
        "out": str(directory / "first" / "map"),
    }


def prepare_files(directory: Path, landscape: Landscape) -> Files:
    """Return the files of `JOBS` for `landscape`, and write them to `directory` if missing."""
    image = landscape.write_image(directory)
    input_directory = directory / f"{image.stem}_{landscape.polygon_count}"
    paths = {"image": image} | {key: input_directory / name for key, name in _FILE_NAMES.items()}
    if not paths["map"].exists():  # it is written last
        input_directory.mkdir(exist_ok=True)
        _write_inputs(paths, landscape)
    return {key: str(path) for key, path in paths.items()}


def _write_inputs(paths: dict[str, Path], landscape: Landscape) -> None:
    image = paths["image"]
    labels = landscape.write_labels(paths["labels"])
    landscape.write_labels(paths["target"], only_code=1)
    landscape.write_labels(paths["reference"], offset=7)
    rows, cols = np.indices((landscape.height, landscape.width), sparse=True)
    relief = np.sin(rows / 40) * np.cos(cols / 55)
    write_raster(paths["height"], (100 + 100 * relief).astype("u1"), image)
    write_raster(paths["scl"], np.where(relief > 0.6, 9, 4).astype("u1"), image)
    product_size = (landscape.height // 2, landscape.width // 2)
    product = sensor_products.write_neon(
        labels.parent, product_size, band_count=landscape.band_count
    )
    Path(product.path).rename(paths["product"])
    api.export_spectra(image, labels, paths["library"], field="code")
    api.stack([image, paths["height"]], paths["stack"])
    api.train(paths["stack"], labels, paths["stack_model"], field="code", folds=0)
    api.train(image, labels, paths["model"], field="code", folds=0, classmap=paths["map"])


def clear_outputs(files: Files) -> None:
    """Empty the output directory of `files`."""
    output_directory = Path(files["out"]).parent
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
