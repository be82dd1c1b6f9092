"""Undo and redo, for the user's layers and for the layers that the dock creates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from qgis.core import QgsFeature, QgsFeatureRequest, QgsProject
from qgis.PyQt import QtGui, QtWidgets, sip
from qgis.PyQt.QtCore import QTimer

from ...core.errors import UserError

_UPDATE_MODE_TIMEOUT_MS = 2000
# Qt 6 moved this class to QtGui, and QGIS's compatibility layer does not alias it.
QUndoCommand: Any = getattr(QtGui, "QUndoCommand", None) or QtWidgets.QUndoCommand


class EditBufferHistory:
    """Records edits on the layer's own undo stack. Committing them is left to the user.

    Args:
        layer: The vector layer to edit.
    """

    def __init__(self, layer: Any) -> None:
        self._layer = layer

    @contextmanager
    def record_edit(self, title: str, renderer: Any = None) -> Iterator[None]:
        """Record the block's edits as one undo step.

        Args:
            title: The step's text in QGIS's Undo panel.
            renderer: A new renderer to apply as part of the step.
        """
        with _open_edit_command(self._layer, title):
            yield
            if renderer:
                command = _SetRendererCommand(self._layer, renderer)
                self._layer.undoStack().push(command)
                # The command must outlive the stack's temporary Python wrapper, which would own it.
                sip.transferto(command, command)

    def can_undo(self) -> bool:
        """Return whether there is a step to undo."""
        return self._layer.undoStack().canUndo()

    def can_redo(self) -> bool:
        """Return whether there is a step to redo."""
        return self._layer.undoStack().canRedo()

    def undo(self) -> None:
        """Undo the last step."""
        self._layer.undoStack().undo()
        self._layer.triggerRepaint()

    def redo(self) -> None:
        """Redo the last step that was undone."""
        self._layer.undoStack().redo()
        self._layer.triggerRepaint()


class _SetRendererCommand(QUndoCommand):
    def __init__(self, layer: Any, renderer: Any) -> None:
        super().__init__()
        self._layer = layer
        self._old_renderer = layer.renderer().clone()
        self._new_renderer = renderer

    def undo(self) -> None:
        _set_renderer(self._layer, self._old_renderer)

    def redo(self) -> None:
        _set_renderer(self._layer, self._new_renderer)


@dataclass(frozen=True)
class _Snapshot:
    """The features that a step affects, by id, and the renderer if the step replaces it."""

    features: dict[int, Any]
    renderer: Any = None


class _Step(NamedTuple):
    before: _Snapshot
    after: _Snapshot


class AutoCommitHistory:
    """Commits every edit immediately, and keeps its own steps because a commit clears QGIS's.

    Args:
        layer: The GeoPackage layer to edit.
    """

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._undo_steps: list[_Step] = []
        self._redo_steps: list[_Step] = []
        self._is_in_update_mode = False
        self._idle_timer = QTimer(
            singleShot=True, interval=_UPDATE_MODE_TIMEOUT_MS, timeout=self.flush_to_file
        )

    def flush_to_file(self) -> None:
        """Leave update mode, which moves recent commits from the -wal file into the GeoPackage."""
        if self._is_in_update_mode:
            self._is_in_update_mode = False
            self._layer.dataProvider().reloadData()  # closes the readers that hold the -wal file
            self._layer.dataProvider().leaveUpdateMode()

    @contextmanager
    def record_edit(self, title: str, renderer: Any = None) -> Iterator[None]:
        """Commit the block's edits, and any others in the edit buffer, as one undo step.

        Args:
            title: The text of the edit command.
            renderer: A new renderer to apply as part of the step.
        """
        layer = self._layer
        old_renderer = layer.renderer().clone() if renderer else None
        added_ids: list[int] = []
        connection = layer.committedFeaturesAdded.connect(
            lambda _, features: added_ids.extend(feature.id() for feature in features)
        )
        try:
            with self._commit_edits(title):
                yield
                buffer = layer.editBuffer()
                changed_ids = {*buffer.changedAttributeValues(), *buffer.changedGeometries()}
                old_features = self._read_committed({*changed_ids, *buffer.deletedFeatureIds()})
        finally:
            layer.committedFeaturesAdded.disconnect(connection)
        new_features = self._read_committed({*changed_ids, *added_ids})
        if renderer:
            _set_renderer(layer, renderer)
        step = _Step(_Snapshot(old_features, old_renderer), _Snapshot(new_features, renderer))
        self._undo_steps.append(step)
        self._redo_steps.clear()

    def record_external_edits(self) -> None:
        """Commit the edits of QGIS's own digitizing tools as one undo step."""
        if self._layer.isModified() and not self._layer.isEditCommandActive():
            with self.record_edit("Edit ROIs"):
                pass

    def can_undo(self) -> bool:
        """Return whether there is a step to undo."""
        return bool(self._undo_steps)

    def can_redo(self) -> bool:
        """Return whether there is a step to redo."""
        return bool(self._redo_steps)

    def undo(self) -> None:
        """Undo the last step."""
        step = self._undo_steps[-1]
        self._replace_snapshot(step.after, step.before)
        self._redo_steps.append(self._undo_steps.pop())

    def redo(self) -> None:
        """Redo the last step that was undone."""
        step = self._redo_steps[-1]
        self._replace_snapshot(step.before, step.after)
        self._undo_steps.append(self._redo_steps.pop())

    def _replace_snapshot(self, current: _Snapshot, target: _Snapshot) -> None:
        with self._commit_edits("Undo"):
            self._layer.deleteFeatures(list(current.features))
            for stored in target.features.values():
                # A GeoPackage's feature id is one of its fields, so copying them restores the id.
                feature = QgsFeature(self._layer.fields())
                feature.setGeometry(stored.geometry())
                for name in set(stored.fields().names()) & set(feature.fields().names()):
                    feature[name] = stored[name]
                self._layer.addFeature(feature)
        if target.renderer:
            _set_renderer(self._layer, target.renderer)

    def _read_committed(self, feature_ids: set[int]) -> dict[int, Any]:
        """Read features from the file, bypassing the edit buffer."""
        request = QgsFeatureRequest().setFilterFids(list(feature_ids))
        features = self._layer.dataProvider().getFeatures(request)
        return {feature.id(): feature for feature in features}

    @contextmanager
    def _commit_edits(self, title: str) -> Iterator[None]:
        layer = self._layer
        stop_editing = not layer.isEditable()
        # Reopening a GeoPackage for writing aborts any rendering of it, so consecutive edits share
        # one period in update mode.
        if not self._is_in_update_mode:
            self._is_in_update_mode = layer.dataProvider().enterUpdateMode()
        self._idle_timer.start()
        with _open_edit_command(layer, title):
            yield
        if not layer.commitChanges(stop_editing):
            reason = layer.commitErrors()[-1].strip()
            raise UserError(
                f'The layer "{layer.name()}" could not be saved: {reason}. '
                "Check its disk, and save the layer's edits."
            )


@contextmanager
def _open_edit_command(layer: Any, title: str) -> Iterator[None]:
    """Group the block's edits into one command, which is rolled back if the block raises."""
    if not (layer.isEditable() or layer.startEditing()):
        raise UserError(
            f'The layer "{layer.name()}" is read-only. Export it as a GeoPackage, and use that.'
        )
    layer.beginEditCommand(title)
    try:
        yield
    except BaseException:
        layer.destroyEditCommand()
        raise
    layer.endEditCommand()
    layer.triggerRepaint()


def _set_renderer(layer: Any, renderer: Any) -> None:
    layer.setRenderer(renderer.clone())
    QgsProject.instance().setDirty()
    layer.triggerRepaint()
