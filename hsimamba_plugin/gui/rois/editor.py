"""Edits a vector layer in terms of classes and their ROIs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from qgis.core import (
    QgsFeatureRequest,
    QgsGeometry,
    QgsVectorLayerFeatureSource,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...core.errors import UserError
from ...core.sources import VectorLabels
from ...modelcard import ClassInfo
from ...processing.qgis_layers import create_label_reader
from ...workflows.labelling.legend import (
    LegendEntry,
    build_legend,
    create_entry,
    match_or_create_entry,
    rename_entry,
)
from ..error_text import format_error
from ..jobs import JobQueue
from .geometry import reproject_geometry, to_valid_polygon
from .history import AutoCommitHistory, EditBufferHistory
from .layer import (
    NAME_FIELD,
    build_categorized_renderer,
    is_plugin_layer,
    is_point_layer,
    save_style,
)


class _LayerContents(NamedTuple):
    labels: VectorLabels
    classes: list[LegendEntry]
    name_field_indices: list[int]  # fields that repeat each feature's class name


class RoiEditor(QObject):
    """Adds, changes and deletes the classes and ROIs of a vector layer, with undo.

    The layer and its categorized style are the only persistent state, and QGIS may edit both too.
    They are reread on a worker thread after each edit, so `labels` and `classes` lag slightly.
    The editing methods raise `UserError` if the layer cannot be read or rejects the edit.

    Attributes:
        layer: The polygon or point layer.
        class_field: The field that holds each feature's class.
        is_plugin_layer: Whether the dock created the layer, and so commits every edit.
        history: The undo history.
        labels: The features as training labels. None until they are read, and after an error.
        classes: The classes, including those without ROIs.
        read_error: The reason why the layer cannot be read, or "".
        changed: Signal that the layer was edited or reread.
        failed: Signal with the message of an error while committing QGIS's own edits.
    """

    changed = pyqtSignal()
    failed = pyqtSignal(str)

    def __init__(self, layer: Any, class_field: str) -> None:
        super().__init__()
        self.layer = layer
        self.class_field = class_field
        self.is_plugin_layer = is_plugin_layer(layer)
        self.history = (
            AutoCommitHistory(layer) if self.is_plugin_layer else EditBufferHistory(layer)
        )
        self.labels: VectorLabels | None = None
        self.classes: list[LegendEntry] = []
        self.read_error = ""
        self._name_field_indices: list[int] = []
        self._has_external_edits = False
        self._style_dump = self._dump_style()

        self._read_jobs = JobQueue(self)
        self._read_jobs.failed.connect(self._set_read_error)
        self._sync_timer = QTimer(
            self, singleShot=True, interval=0, timeout=self._synchronize_layer
        )
        change_signals = (
            layer.undoStack().indexChanged,
            layer.afterCommitChanges,
            layer.afterRollBack,
            layer.styleChanged,
            layer.dataChanged,
            layer.subsetStringChanged,
            layer.crsChanged,
            layer.updatedFields,
        )
        self._connections: list[tuple] = [
            (signal, self._schedule_sync) for signal in change_signals
        ]
        self._connections.append((layer.editCommandEnded, self._handle_edit_command))
        for signal, slot in self._connections:
            signal.connect(slot)
        self._start_read()

    def close(self) -> None:
        """Flush committed edits to the file, stop reading, and disconnect from the layer."""
        if isinstance(self.history, AutoCommitHistory):
            self.history.flush_to_file()
        self._sync_timer.stop()
        self._read_jobs.close()
        for signal, slot in self._connections:
            signal.disconnect(slot)

    @property
    def is_reading(self) -> bool:
        """Whether `labels` and `classes` may be out of date."""
        return self._sync_timer.isActive() or self._read_jobs.is_busy

    def wait_for_read(self) -> None:
        """Block until `labels` and `classes` match the layer."""
        if self._sync_timer.isActive():
            self._synchronize_layer()
        self._read_jobs.wait_for_results()

    def import_classes(self, legend: Sequence[ClassInfo]) -> None:
        """Add the classes of `legend`, and apply its colours to those that already exist."""
        self.wait_for_read()
        classes = list(self.classes)
        for info in legend:
            entry = match_or_create_entry(classes, info, self._is_text_field())
            classes = _replace_or_append(classes, entry, entry)
        self._apply_classes("Load a legend", classes)

    def add_class(self) -> LegendEntry:
        """Add a class with a default name and colour, and return it."""
        self.wait_for_read()
        entry = create_entry(self.classes, self._is_text_field())
        self._apply_classes("Add class", [*self.classes, entry])
        return entry

    def rename_class(self, entry: LegendEntry, name: str) -> LegendEntry:
        """Rename the class `entry` to `name`, and return the renamed class."""
        entry = self._refresh_entry(entry)
        renamed = rename_entry(self.classes, entry, name, self._is_text_field())
        classes = _replace_or_append(self.classes, entry, renamed)
        self._apply_classes("Rename class", classes, relabelled=renamed)
        return renamed

    def recolour_class(self, entry: LegendEntry, color: str) -> None:
        """Set the colour of the class `entry` to `color`, given as "#rrggbb"."""
        entry = self._refresh_entry(entry)
        classes = _replace_or_append(self.classes, entry, replace(entry, color=color))
        self._apply_classes("Recolour class", classes)

    def merge_classes(self, source: LegendEntry, target: LegendEntry) -> None:
        """Move the ROIs of the class `source` to the class `target`, and delete `source`."""
        source = self._refresh_entry(source)
        target = self._refresh_entry(target)
        classes = [entry for entry in self.classes if entry != source]
        relabelled = replace(target, feature_ids=source.feature_ids)
        self._apply_classes("Merge classes", classes, relabelled=relabelled)

    def delete_class(self, entry: LegendEntry) -> None:
        """Delete the class `entry` and its ROIs."""
        entry = self._refresh_entry(entry)
        classes = [other for other in self.classes if other != entry]
        self._apply_classes("Delete class", classes, deleted_ids=entry.feature_ids)

    def add_roi(self, entry: LegendEntry, geometry: Any, crs: Any) -> None:
        """Add an ROI.

        Args:
            entry: Its class. A class that is not in the style is added in the same undo step.
            geometry: A polygon. A point layer receives its centroid.
            crs: The CRS of `geometry`.
        """
        layer = self.layer
        if self.labels is None:
            self.wait_for_read()
        geometry = to_valid_polygon(geometry, crs, layer.crs())
        if is_point_layer(layer):
            geometry = geometry.centroid()
        renderer = None
        if not any(other.key == entry.key and other.color == entry.color for other in self.classes):
            classes = _replace_or_append(self.classes, entry, entry)
            field_values = self._get_field_values()
            renderer = build_categorized_renderer(layer, self.class_field, classes, field_values)
        feature = QgsVectorLayerUtils.createFeature(layer, geometry, self._build_attributes(entry))
        with self.history.record_edit("Add ROI", renderer):
            # Splits a multipolygon, or adds Z and M values, if the layer's geometry type needs it.
            features = QgsVectorLayerUtils.makeFeatureCompatible(feature, layer)
            self._check_accepted(bool(features) and layer.addFeatures(features))
        self._reload_layer()

    def delete_roi(self, point: Any, crs: Any, search_radius: float) -> None:
        """Delete the smallest polygon that contains a point, or the nearest point feature.

        Args:
            point: The location of the click.
            crs: The CRS of `point`.
            search_radius: Maximum distance to a point feature, in the units of `crs`.
        """
        search_area = QgsGeometry.fromPointXY(point)
        if is_point_layer(self.layer):
            search_area = search_area.buffer(search_radius, 4)
        search_area = reproject_geometry(search_area, crs, self.layer.crs())
        candidates = self.layer.getFeatures(QgsFeatureRequest(search_area.boundingBox()))
        hits = [feature for feature in candidates if feature.geometry().intersects(search_area)]
        if not hits:
            return
        centre = search_area.centroid()
        feature = min(
            hits, key=lambda hit: (hit.geometry().area(), hit.geometry().distance(centre))
        )
        with self.history.record_edit("Delete ROI"):
            self._check_accepted(self.layer.deleteFeature(feature.id()))
        self._reload_layer()

    def undo(self) -> None:
        """Undo the last edit, if there is one."""
        if self.history.can_undo():
            self.history.undo()
            self._reload_layer()

    def redo(self) -> None:
        """Redo the last edit that was undone, if there is one."""
        if self.history.can_redo():
            self.history.redo()
            self._reload_layer()

    def _refresh_entry(self, entry: LegendEntry) -> LegendEntry:
        """Return the class with the ROIs that it has now."""
        self.wait_for_read()
        return next((other for other in self.classes if other.key == entry.key), entry)

    def _apply_classes(
        self,
        title: str,
        classes: Sequence[LegendEntry],
        relabelled: LegendEntry | None = None,
        deleted_ids: Sequence[int] = (),
    ) -> None:
        """Replace the classes, and update their features, in one undo step.

        Args:
            title: The text of the undo step.
            classes: The new classes.
            relabelled: A class whose attributes are written to all features in its `feature_ids`.
            deleted_ids: Features to delete.
        """
        field_values = self._get_field_values()
        relabelled_ids: tuple[int, ...] = ()
        attributes = {}
        if relabelled:
            relabelled_ids = relabelled.feature_ids
            attributes = self._build_attributes(relabelled)
            field_values.update(dict.fromkeys(relabelled_ids, relabelled.field_value))
            classes = [
                _add_feature_ids(entry, relabelled_ids) if entry.key == relabelled.key else entry
                for entry in classes
            ]
        renderer = build_categorized_renderer(self.layer, self.class_field, classes, field_values)
        with self.history.record_edit(title, renderer):
            for feature_id in relabelled_ids:
                self._check_accepted(self.layer.changeAttributeValues(feature_id, attributes))
            if deleted_ids:
                self._check_accepted(self.layer.deleteFeatures(list(deleted_ids)))
        self.classes = list(classes)
        self._reload_layer()

    def _build_attributes(self, entry: LegendEntry) -> dict[int, object]:
        """Return the attribute values, by field index, that assign a feature to a class."""
        fields = self.layer.fields()
        class_value = str(entry.field_value) if self._is_text_field() else entry.field_value
        attributes = {fields.lookupField(self.class_field): class_value}
        attributes.update(dict.fromkeys(self._name_field_indices, entry.name))
        for field_index, value in attributes.items():
            field = fields[field_index]
            if isinstance(value, str) and 0 < field.length() < len(value):
                raise UserError(
                    f'The field "{field.name()}" is limited to {field.length()} characters, and '
                    f'"{value}" has {len(value)}. Use a shorter name or a wider field.'
                )
        return attributes

    def _get_field_values(self) -> dict[int, object]:
        return {feature.id: feature.value for feature in self._require_labels().features}

    def _is_text_field(self) -> bool:
        self._require_labels()  # the field may not exist
        return not self.layer.fields().field(self.class_field).isNumeric()

    def _require_labels(self) -> VectorLabels:
        if self.labels is None:
            raise UserError(self.read_error)
        return self.labels

    def _check_accepted(self, is_accepted: bool) -> None:
        if not is_accepted:
            raise UserError(
                f'The layer "{self.layer.name()}" rejected the edit. Export it as a GeoPackage, '
                "and use that."
            )

    def _schedule_sync(self, *_: object) -> None:
        self._sync_timer.start()

    def _handle_edit_command(self) -> None:
        # The editor's own commands clear this flag again in `_reload_layer`.
        self._has_external_edits = True
        self._sync_timer.start()

    def _synchronize_layer(self) -> None:
        """Take over the changes that were made outside the dock."""
        if self._has_external_edits and isinstance(self.history, AutoCommitHistory):
            try:
                self.history.record_external_edits()
            except UserError as error:
                self.failed.emit(format_error(error))
        self._reload_layer()

    def _reload_layer(self) -> None:
        """Save the style of a plugin layer if it has changed, and reread the layer."""
        self._sync_timer.stop()
        self._has_external_edits = False
        previous_style_dump = self._style_dump
        self._style_dump = self._dump_style()
        if self.is_plugin_layer and self._style_dump != previous_style_dump:
            save_style(self.layer)
        self._start_read()
        self.changed.emit()

    def _dump_style(self) -> str:
        renderer = self.layer.renderer()
        return renderer.dump() if renderer else ""

    def _start_read(self) -> None:
        """Take a snapshot of the layer, and read it on the worker thread."""
        layer = self.layer
        try:
            if not layer.isValid():
                raise UserError(f'The file of "{layer.name()}" is missing. Repair its data source.')
            read_labels = create_label_reader(layer, self.class_field)
        except UserError as error:
            self._read_jobs.cancel()
            self._set_read_error(format_error(error))
            return
        feature_source = QgsVectorLayerFeatureSource(layer)
        field_names = layer.fields().names()
        other_indices = [
            index for index, name in enumerate(field_names) if name != self.class_field
        ]

        def read_contents(_: object) -> _LayerContents:
            labels = read_labels()
            classes = build_legend(labels)
            if self.is_plugin_layer:
                name_indices = [
                    index for index in other_indices if field_names[index] == NAME_FIELD
                ]
            else:
                name_indices = _find_name_fields(feature_source, other_indices, classes)
            return _LayerContents(labels, classes, name_indices)

        self._read_jobs.start_job(read_contents, self._set_contents)

    def _set_contents(self, contents: _LayerContents) -> None:
        self.labels, self.classes, self._name_field_indices = contents
        self.read_error = ""
        self.changed.emit()

    def _set_read_error(self, message: str) -> None:
        self.labels = None
        self.classes = []
        self.read_error = message
        self.changed.emit()


def _replace_or_append(
    classes: Sequence[LegendEntry], old_entry: LegendEntry, new_entry: LegendEntry
) -> list[LegendEntry]:
    result = [new_entry if entry.key == old_entry.key else entry for entry in classes]
    return result if new_entry in result else [*result, new_entry]


def _add_feature_ids(entry: LegendEntry, feature_ids: Sequence[int]) -> LegendEntry:
    return replace(entry, feature_ids=tuple(dict.fromkeys([*entry.feature_ids, *feature_ids])))


def _find_name_fields(
    feature_source: Any, field_indices: list[int], classes: Sequence[LegendEntry]
) -> list[int]:
    """Return those of `field_indices` that hold the class name in every labelled feature."""
    class_names = {feature_id: entry.name for entry in classes for feature_id in entry.feature_ids}
    if not class_names:
        return []
    request = QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)
    for feature in feature_source.getFeatures(request):
        if feature.id() in class_names:
            name = class_names[feature.id()]
            field_indices = [index for index in field_indices if feature[index] == name]
            if not field_indices:
                break
    return field_indices
