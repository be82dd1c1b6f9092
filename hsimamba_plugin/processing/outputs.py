"""Conversion of a run's destination parameters to the paths and sinks that workflows write to."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessing

from ..core.errors import UserError
from ..options import MapPaths, ReportPaths, Scores
from . import qgis_layers
from .arguments import Arguments

if TYPE_CHECKING:
    from ..geo.maps.vector_output import OutputLayer

_GEOPACKAGE_TABLE_URI = re.compile(r"""ogr:dbname='(.+\.gpkg)' table="(.+?)\"""", re.IGNORECASE)


class OutputArguments(Arguments):
    """A run's arguments, with its destinations."""

    def __init__(self, algorithm: Any, parameters: dict[str, Any], context: Any) -> None:
        super().__init__(algorithm, parameters, context)
        self._vector_destinations: dict[str, str] = {}  # as QGIS registered them, by parameter

    def get_layer_path(self, name: str) -> str:
        """Return the path of an output that QGIS may load, which is empty if it is skipped."""
        return self.algorithm.parameterAsOutputLayer(self.parameters, name, self.context)

    def get_file_path(self, name: str, required: bool = False) -> str:
        """Return the path of an output that is not a layer.

        Args:
            name: The parameter's name.
            required: Whether an unset parameter gives a temporary path instead of "".
        """
        parameters = self.parameters
        if required and not self.has_value(name):
            parameters = {name: QgsProcessing.TEMPORARY_OUTPUT}
        return self.algorithm.parameterAsFileOutput(parameters, name, self.context)

    def get_map_paths(self) -> MapPaths:
        """Return the paths of the class map and its companion rasters."""
        return MapPaths(
            classes=self.get_layer_path("OUTPUT"),
            confidence=self.get_layer_path("OUTPUT_CONFIDENCE") or None,
            probabilities=self.get_layer_path("OUTPUT_PROBABILITIES") or None,
            score=self.get_layer_path("OUTPUT_SCORE") or None,
        )

    def get_report_paths(self) -> ReportPaths:
        """Return the paths of the report's files."""
        # An omitted report is still written; only "Skip output" in the dialog skips it.
        is_omitted = "OUTPUT_REPORT" not in self.parameters
        return ReportPaths(
            html=self.get_file_path("OUTPUT_REPORT", required=is_omitted) or None,
            json=self.get_file_path("OUTPUT_JSON") or None,
            matrix=self.get_file_path("OUTPUT_MATRIX") or None,
        )

    def get_vector_destination(self, name: str) -> str | Callable[["OutputLayer"], str] | None:
        """Return where to write a vector output.

        Returns:
            A path; or, for a memory layer or a database, a function that writes a layer there and
            returns its source; or None if the output is skipped.
        """
        destination = self.get_layer_path(name)
        self._vector_destinations[name] = destination
        if match := _GEOPACKAGE_TABLE_URI.match(destination):
            destination = f"{match[1]}|layername={match[2]}"
        has_provider_prefix = ":" in os.path.splitdrive(destination)[1].split("/")[0]
        if has_provider_prefix:
            return partial(self._write_to_sink, name)
        return destination or None

    def redirect_layer_to_load(self, name: str, source: str) -> None:
        """Make QGIS load `source` for the output `name`, as the written layer's name may differ."""
        layers_to_load = self.context.layersToLoadOnCompletion()
        if self._vector_destinations[name] in layers_to_load:
            details = layers_to_load.pop(self._vector_destinations[name])
            self.context.setLayersToLoadOnCompletion({source: details} | layers_to_load)

    def save_points(self, points: "OutputLayer", title: str, input_paths: list[str]) -> str:
        """Write points to OUTPUT, and return the source of the written layer.

        Args:
            points: The layer to write.
            title: The layer's description in error messages.
            input_paths: Files that must not be replaced.
        """
        from ..geo.maps.vector_output import save_layer

        destination = self.get_vector_destination("OUTPUT")
        if callable(destination):
            source = destination(points)
        else:
            source = save_layer(points, destination or "", title, input_paths)
        self.redirect_layer_to_load("OUTPUT", source)
        return source

    def _write_to_sink(self, name: str, layer: "OutputLayer") -> str:
        template = qgis_layers.create_memory_layer(layer, name)
        fields = template.fields()
        sink, destination = self.algorithm.parameterAsSink(
            self.parameters, name, self.context, fields, template.wkbType(), template.crs()
        )
        for feature in qgis_layers.iterate_qgis_features(layer, fields):
            if not sink.addFeature(feature):
                raise UserError(f"Cannot write {name} ({sink.lastError()}). Choose another output.")
        written_layer = self.context.temporaryLayerStore().mapLayer(destination)
        if layer.classes and written_layer is not None:
            qgis_layers.apply_style(written_layer, layer)
        return destination


def build_map_results(maps: MapPaths) -> dict[str, Any]:
    """Return the written paths among `maps`, by output name."""
    return omit_skipped_outputs(
        OUTPUT=maps.classes,
        OUTPUT_CONFIDENCE=maps.confidence,
        OUTPUT_PROBABILITIES=maps.probabilities,
        OUTPUT_SCORE=maps.score,
    )


def build_report_results(report: ReportPaths, scores: Scores) -> dict[str, Any]:
    """Return the written paths among `report`, and the `scores`, by output name."""
    paths = omit_skipped_outputs(
        OUTPUT_REPORT=report.html, OUTPUT_JSON=report.json, OUTPUT_MATRIX=report.matrix
    )
    return {
        **paths,
        "OVERALL_ACCURACY": scores.overall_accuracy,
        "AVERAGE_ACCURACY": scores.average_accuracy,
        "KAPPA": scores.kappa,
    }


def omit_skipped_outputs(**paths: str | None) -> dict[str, Any]:
    """Return those of `paths` that are neither None nor empty."""
    return {name: path for name, path in paths.items() if path}
