"""The product under test, with a configuration that may differ from its defaults."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterLabels, RasterSource
from hsimamba_plugin.options import MapPaths, ReportPaths, TrainOptions
from hsimamba_plugin.runtime.client import get_shared_engine
from hsimamba_plugin.workflows.classify.run import classify
from hsimamba_plugin.workflows.train.run import train

from ..rasters import read_raster, write_raster


@dataclass(frozen=True)
class Configuration:
    """Deviations from the product's defaults.

    Attributes:
        options: Values of `TrainOptions` fields, such as {"detail": "fine"}.
        overrides: Values of `TrainingConfig` fields, by dotted key.
    """

    options: dict[str, Any] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)

    @property
    def is_default(self) -> bool:
        """Whether nothing deviates."""
        return not (self.options or self.overrides)


class Product:
    """Runs the product's own workflows, and keeps the files of the last run in `directory`."""

    def __init__(self, directory: Path, configuration: Configuration = Configuration()) -> None:
        self.directory = directory
        self.configuration = configuration
        self.engine = get_shared_engine(sys.executable)
        self.model_path = str(directory / "model.hsimamba")
        self.labels = RasterLabels(RasterSource(str(directory / "labels.tif")))
        self._map_paths = MapPaths(str(directory / "map.tif"))
        self._report_path = directory / "report.json"

    def train(self, image_path: Path, labels: np.ndarray, **options: Any) -> np.ndarray:
        """Train on the image at `image_path`, and return its class map.

        Args:
            image_path: The training image.
            labels: The training label raster.
            **options: Values of `TrainOptions` fields. With `folds`, a report is written too.
        """
        write_raster(self.directory / "labels.tif", labels, template=image_path)
        report_path = str(self._report_path) if options.get("folds") else None
        return self.run_training(image_path, self.labels, ReportPaths(json=report_path), options)

    def run_training(
        self,
        image_path: Path,
        labels: RasterLabels | list[RasterLabels],
        report_paths: ReportPaths,
        options: dict[str, Any],
        **workflow_arguments: Any,
    ) -> np.ndarray:
        """Call the training workflow with this configuration, and return the class map."""
        train(
            [RasterSource(str(image_path))],
            labels,
            self.model_path,
            report_paths,
            options=TrainOptions(**{"folds": 0, **options, **self.configuration.options}),
            config_overrides=self.configuration.overrides,
            maps=self._map_paths,
            engine=self.engine,
            **workflow_arguments,
        )
        return read_raster(self._map_paths.classes)

    def classify(self, cube: np.ndarray) -> tuple[np.ndarray, bool]:
        """Classify `cube`, shape (band, row, col) with NaN as nodata, with the last model.

        Returns:
            The class map, and whether the product warned that the model does not fit. A rejected
            image counts as a warning, with a map of zeros.
        """
        image_path = write_raster(self.directory / "target.tif", cube.astype(np.float32))
        image = RasterSource(str(image_path))
        try:
            scene_fit = classify(image, self.model_path, self._map_paths, engine=self.engine)
        except UserError:
            return np.zeros(cube.shape[1:], int), True
        return read_raster(self._map_paths.classes), not (scene_fit and scene_fit.fits)

    def read_report(self) -> dict[str, Any]:
        """Return the JSON report of the last training with `folds`."""
        return json.loads(self._report_path.read_text(encoding="utf-8"))
