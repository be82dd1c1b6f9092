"""Runs the train and classify workflows on the real engine, in one directory."""

import json
import sys
from pathlib import Path

import numpy as np

from hsimamba_plugin.core.feedback import Feedback
from hsimamba_plugin.core.sources import MaskSource, RasterSource
from hsimamba_plugin.options import ClassifyOptions, MapOptions, MapPaths, ReportPaths, TrainOptions
from hsimamba_plugin.runtime.client import get_shared_engine
from hsimamba_plugin.workflows.classify.run import classify
from hsimamba_plugin.workflows.train.run import train
from support import factories

CUBE, TRUTH = factories.make_scene()
WAVELENGTHS = 400.0 + 10 * np.arange(len(CUBE))


def make_class_polygons(values=(1, 2, 3), row=4, transform=factories.TRANSFORM):
    """Return a (WKT, class value) pair for a 6 x 6 polygon in each stripe of the scene."""
    return [
        (factories.make_box_wkt(row, 4 + 13 * stripe, 6, 6, transform), value)
        for stripe, value in enumerate(values)
    ]


def _as_labels(labels):
    return factories.make_vector_labels(labels) if isinstance(labels, list) else labels


def _as_mask(mask):
    return MaskSource(mask) if isinstance(mask, RasterSource) else mask


class WorkflowRunner(Feedback):
    """Runs workflows with their outputs in `directory`, and collects their messages in `log`."""

    def __init__(self, directory, engine=None):
        self.directory = Path(directory)
        self.log = ""
        self.model = self.get_path("model.hsimamba")
        self.maps = MapPaths(
            *map(self.get_path, ("map.tif", "confidence.tif", "probabilities.tif"))
        )
        self.reports = ReportPaths(
            *map(self.get_path, ("report.html", "report.json", "matrix.csv"))
        )
        self._engine = engine

    def info(self, text):
        self.log += text + "\n"

    warn = info

    @property
    def engine(self):
        return self._engine or get_shared_engine(sys.executable)

    @property
    def report(self):
        return json.loads(Path(self.reports.json).read_text(encoding="utf-8"))

    @property
    def confidence(self):
        return factories.read_raster(self.maps.confidence)

    def get_path(self, name):
        return str(self.directory / name)

    def write_image(self, values=CUBE, name="image.tif", **options):
        return RasterSource(factories.write_raster(self.get_path(name), values, **options))

    def train(
        self,
        images,
        labels=None,
        *,
        validation=None,
        mask=None,
        mapping=None,
        library=None,
        **options,
    ):
        """Train, set `scores`, and return the class map. Labels may be (WKT, class) pairs."""
        self.scores = train(
            images if isinstance(images, list) else [images],
            _as_labels(labels or make_class_polygons()),
            self.model,
            self.reports,
            validation=_as_labels(validation),
            mask=_as_mask(mask),
            library=library,
            options=TrainOptions(**{"folds": 0, "epochs": 8, "device": "cpu", **options}),
            maps=self.maps,
            map_options=mapping or MapOptions(),
            engine=self.engine,
            feedback=self,
        )
        return factories.read_raster(self.maps.classes)

    def classify(self, image, model=None, mask=None, **options):
        """Classify with `model` or the last trained one, set `fit`, and return the class map."""
        self.fit = classify(
            image,
            model or self.model,
            self.maps,
            mask=_as_mask(mask),
            options=ClassifyOptions(device="cpu", **options),
            engine=self.engine,
            feedback=self,
        )
        return factories.read_raster(self.maps.classes)
