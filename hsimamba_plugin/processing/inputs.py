"""Conversion of a run's layer parameters to the sources that workflows take."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.core import QgsMapLayer, QgsProcessingUtils, QgsRasterLayer

from ..core.errors import UserError
from ..core.sources import Labels, MaskSource, RasterLabels, RasterSource, VectorLabels
from ..options import MaskOptions
from ..options.spelling import get_keyword, to_list
from . import qgis_layers
from .arguments import Arguments

# QGIS reads files of these formats completely. It may miss coordinates or sublayers in others.
_QGIS_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".sqlite", ".fgb", ".gml", ".tab", ".vrt")
_RASTER_HINT = QgsProcessingUtils.LayerHint.Raster
_VECTOR_HINT = QgsProcessingUtils.LayerHint.Vector


class InputArguments(Arguments):
    """A run's arguments, with its input layers. Use it on the thread that owns the layers.

    In the methods for labels, `field` is the class field, and None gives every feature class 1.
    `name_field` is the field with the names of integer classes. `field_option` is the API keyword
    that supplied `field`, to which an error is attributed.
    """

    def get_image(self) -> RasterSource:
        """Return the raster in INPUT."""
        return self._resolve_raster(self._get_raw_value("INPUT"))[0]

    def get_rasters(self, name: str) -> list[RasterSource]:
        """Return the rasters in a multiple-layer parameter."""
        values = to_list(self._get_raw_value(name)) if self.has_value(name) else []
        return [self._resolve_raster(self._unwrap_value(value))[0] for value in values]

    def get_class_raster(self, name: str) -> RasterLabels:
        """Return a raster of class codes, with its layer's categories if it is loaded."""
        raster, layer = self._resolve_raster(self._get_raw_value(name))
        categories = () if layer is None else qgis_layers.get_raster_categories(layer)
        return RasterLabels(raster, categories)

    def read_mask(self) -> MaskSource:
        """Return the mask raster with its options, and the study area."""
        raster = None
        if self.has_value("MASK"):
            raster = self._resolve_raster(self._get_raw_value("MASK"))[0]
        study_area = self.read_features("MASK_POLYGONS", None)
        return self.get_options(MaskOptions).build_masking(raster, study_area)

    def read_features(
        self, name: str, field: str | None, field_option: str = "field"
    ) -> VectorLabels | None:
        """Return a vector layer's selected or filtered features, or None if it is not set."""
        if not self.has_value(name):
            return None
        return self._create_feature_reader(name, field, "", field_option)()

    def read_labels(self, name: str, field: str, name_field: str = "") -> Labels:
        """Return the labels in the vector layer `name` or the raster `name`_RASTER."""
        return self.create_label_reader(name, field, name_field)()

    def has_labels(self, name: str) -> bool:
        """Return whether the vector layer `name` or the raster `name`_RASTER is set."""
        return self.has_value(name) or self.has_value(f"{name}_RASTER")

    def create_label_reader(
        self, name: str, field: str, name_field: str = "", field_option: str = "field"
    ) -> Callable[[], Labels]:
        """Return a function that does the work of `read_labels` later, on any thread.

        Raises:
            UserError: Unless exactly one of `name` and `name`_RASTER is set.
        """
        raster_name = f"{name}_RASTER"
        if not self.has_labels(name):
            raise UserError(
                f"No {name.lower()} labels were given. Choose a layer and its class field"
                f" ({name} and CLASS_FIELD), or a raster of classes ({raster_name})."
            )
        if not self.has_value(raster_name):
            return self._create_feature_reader(name, field, name_field, field_option)
        if self.has_value(name):
            raise UserError(
                f"Both a {name.lower()} layer ({name}) and a {name.lower()} raster ({raster_name})"
                " were given. Clear one of them."
            )
        labels = self.get_class_raster(raster_name)
        return lambda: labels

    def read_label_list(self, name: str, field: str, name_field: str) -> list[Labels]:
        """Return the labels of each vector or raster layer in a multiple-layer parameter."""
        labels: list[Labels] = []
        for layer in self.algorithm.parameterAsLayerList(self.parameters, name, self.context):
            if isinstance(layer, QgsRasterLayer):
                raster = qgis_layers.get_raster_source(layer)
                labels.append(RasterLabels(raster, qgis_layers.get_raster_categories(layer)))
            else:
                labels.append(qgis_layers.read_vector_labels(layer, field, name_field))
        return labels

    def list_fields(self, name: str) -> list[str]:
        """Return the field names of a vector layer."""
        if path := self._get_direct_read_path(name):
            from ..workflows.label_files import list_fields

            return list_fields(path)
        return self._load_vector_layer(name).fields().names()

    def _create_feature_reader(
        self, name: str, field: str | None, name_field: str, field_option: str
    ) -> Callable[[], VectorLabels]:
        if field and (path := self._get_direct_read_path(name)):
            from ..workflows.label_files import read_features

            file_option = get_keyword(name, self.algorithm.name())
            return partial(
                read_features,
                path,
                field,
                name_field,
                file_option=file_option,
                field_option=field_option,
            )
        layer = self._load_vector_layer(name)
        source = self.algorithm.parameterAsSource(self.parameters, name, self.context)
        return qgis_layers.create_label_reader(
            layer, field, name_field, source, field_option=field_option
        )

    def _get_direct_read_path(self, name: str) -> str:
        """Return the labels' path if the plugin reads the file better than QGIS, or else ""."""
        value = self._get_raw_value(name)
        layer = self._find_loaded_layer(value, _VECTOR_HINT)
        path = str(value) if layer is None else qgis_layers.get_layer_path(layer)
        if not os.path.isfile(path):
            return ""
        if layer is not None and not layer.isSpatial():  # a table whose coordinates QGIS missed
            is_spreadsheet = layer.storageType() in ("XLSX", "ODS")
            return "|".join(layer.source().split("|")[:2]) if is_spreadsheet else path
        # A layer of the project is read as it is displayed.
        is_plain_path = layer is None or (value == path and self._is_temporary(layer))
        return path if is_plain_path and not path.lower().endswith(_QGIS_SUFFIXES) else ""

    def _load_vector_layer(self, name: str) -> Any:
        """Return the layer in a parameter, with its saved style."""
        value = self._get_raw_value(name)
        layer = self._find_loaded_layer(value, _VECTOR_HINT)
        if layer is None:
            layer = self._load_layer(value, _VECTOR_HINT)
        if layer is None or not layer.isValid():
            raise UserError(self.algorithm.invalidSourceError(self.parameters, name))
        if self._is_temporary(layer) and layer is not value:
            layer.loadDefaultStyle()  # Processing opens a file without its saved style
        return layer

    def _resolve_raster(self, value: Any) -> tuple[RasterSource, Any]:
        """Return a raster's source, and its layer or None: a plain file is not loaded as one."""
        layer = self._find_loaded_layer(value, _RASTER_HINT)
        if layer is None and not os.path.exists(value):  # a subdataset or a provider's URI
            layer = self._load_layer(value, _RASTER_HINT)
        if layer is None:
            return RasterSource(value), None
        return qgis_layers.get_raster_source(layer), layer

    def _find_loaded_layer(self, value: Any, type_hint: Any) -> Any:
        """Return the layer that `value` names if the project or the run has it, or else None."""
        if isinstance(value, QgsMapLayer):
            return value
        return QgsProcessingUtils.mapLayerFromString(str(value), self.context, False, type_hint)

    def _load_layer(self, value: Any, type_hint: Any) -> Any:
        return QgsProcessingUtils.mapLayerFromString(str(value), self.context, True, type_hint)

    def _is_temporary(self, layer: Any) -> bool:
        return self.context.temporaryLayerStore().mapLayer(layer.id()) is not None
