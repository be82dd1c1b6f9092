"""The dock's state, which is saved in the QGIS project."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..core.errors import UserError
from ..core.sources import RasterSource, VectorLabels
from ..geo.labels.readers.legend_file import read_legend
from ..legend.classes import ClassKey, to_class_key
from ..options import TrainOptions
from ..processing.qgis_layers import get_layer_path, get_raster_source
from ..workflows.labelling.legend import LegendEntry
from ..workflows.labelling.spectrum_reader import SpectrumReader
from .error_text import format_error
from .jobs import JobQueue
from .project_keys import OPTION_DEFAULTS, PROJECT_SCOPE, DockOption, ProjectKey
from .rois.editor import RoiEditor
from .rois.geometry import to_raster_polygon
from .rois.layer import create_roi_layer, infer_class_field

# Layers that the pages look up by id whenever they need them.
_REFERENCED_LAYER_KEYS = (
    ProjectKey.CLASS_MAP_LAYER,
    ProjectKey.CORRECTION_LAYER,
    ProjectKey.ZONE_LAYER,
    ProjectKey.VALIDATION_MAP_LAYER,
    ProjectKey.SAMPLE_LAYER,
)


def is_multiband_image(layer: Any) -> bool:
    """Return whether `layer` is a raster file with several bands.

    That excludes class maps, previews and web services.
    """
    is_raster_file = isinstance(layer, QgsRasterLayer) and layer.providerType() == "gdal"
    return is_raster_file and layer.bandCount() > 1


class DockState(QObject):
    """The image, ROIs, current class and options that all pages of the dock share.

    Attributes:
        image_layer: The selected image, or None.
        image_source: Its file, with the CRS and the nodata values from Layer Properties.
        spectrum_reader: The open image. None until a background job has opened it.
        image_error: The reason why the image could not be opened, or "".
        roi_editor: The editor of the ROI layer, or None.
        options: The value of each integer option. Change them with `set_option`.
        excluded_bands: The bands to omit, as the user typed them.
        changed: Signal that anything other than the current class has changed.
        current_class_changed: Signal that the current class has changed.
        layers_changed: Signal that layers were added to the project or removed from it.
        layer_will_be_removed: Signal with the id of a layer that is about to be removed.
        restored: Signal that the state was read from a project.
        warning_posted: Signal with a warning for QGIS's message bar.
        info_posted: Signal with information for QGIS's message bar.
    """

    changed = pyqtSignal()
    current_class_changed = pyqtSignal()
    layers_changed = pyqtSignal()
    layer_will_be_removed = pyqtSignal(str)
    restored = pyqtSignal()
    warning_posted = pyqtSignal(str)
    info_posted = pyqtSignal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.image_layer: Any = None
        self.image_source: RasterSource | None = None
        self.spectrum_reader: SpectrumReader | None = None
        self.image_error = ""
        self.roi_editor: RoiEditor | None = None
        self.options = dict(OPTION_DEFAULTS)
        self.excluded_bands = ""
        self._current_key: ClassKey | None = None

        self._open_jobs = JobQueue(self)
        self._open_jobs.failed.connect(self._set_image_error)
        self._default_image_timer = QTimer(
            self, singleShot=True, interval=0, timeout=self._select_default_image
        )
        self._project = QgsProject.instance()
        self._connections = [
            (self._project.layersAdded, self._schedule_default_image),
            (self._project.layerWillBeRemoved[str], self._release_layer),
            (self._project.layersRemoved, self._handle_layers_removed),
            (self._project.cleared, self.restore_from_project),
            (self._project.readProject, self.restore_from_project),
        ]
        for signal, slot in self._connections:
            signal.connect(slot)

    def close(self) -> None:
        """Disconnect from the project and its layers, and stop all background jobs."""
        for signal, slot in self._connections:
            signal.disconnect(slot)
        self._default_image_timer.stop()
        self._attach_roi_layer(None)
        self._attach_image_layer(None)
        self._open_jobs.close()

    @property
    def classes(self) -> list[LegendEntry]:
        """The classes of the ROI layer, including those without ROIs."""
        return self.roi_editor.classes if self.roi_editor else []

    @property
    def labels(self) -> VectorLabels | None:
        """The ROIs as training labels, or None if they cannot be read."""
        return self.roi_editor.labels if self.roi_editor else None

    @property
    def current_class(self) -> LegendEntry | None:
        """The class that receives new ROIs: the selected one, or else the first."""
        return self._find_class(self._current_key) or next(iter(self.classes), None)

    @property
    def labelled_class_count(self) -> int:
        """The number of classes that have ROIs."""
        return sum(1 for entry in self.classes if entry.feature_ids)

    @property
    def can_train(self) -> bool:
        """Whether the image is open and at least one class has ROIs."""
        return self.spectrum_reader is not None and self.labelled_class_count > 0

    @property
    def has_other_class(self) -> bool:
        """Whether maps have the class "Other". They always do if only one class has ROIs."""
        return bool(self.options[DockOption.OTHER_CLASS]) or self.labelled_class_count == 1

    @property
    def other_threshold(self) -> float:
        """The score, from 0 to 1, below which a pixel is mapped as "Other"."""
        return self.options[DockOption.OTHER_THRESHOLD] / 100

    @property
    def train_options(self) -> TrainOptions:
        """The training options, without `other_threshold`, which applies without retraining."""
        _, detail_spec = TrainOptions.get_declarations()["detail"]
        return TrainOptions(
            detail=list(detail_spec.choices)[self.options[DockOption.DETAIL]],
            other_class=bool(self.options[DockOption.OTHER_CLASS]),
            exclude_bands=self.excluded_bands,
        )

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Catch a `UserError` from the block, and post it to the message bar."""
        try:
            yield
        except UserError as error:
            self.warning_posted.emit(format_error(error))

    def read_project_entry(self, key: ProjectKey) -> str:
        """Return the text that the project stores under `key`, or "" if there is none."""
        return self._project.readEntry(PROJECT_SCOPE, key.value)[0]

    def write_project_entry(self, key: ProjectKey, value: str) -> None:
        """Store `value` in the project under `key`."""
        self._project.writeEntry(PROJECT_SCOPE, key.value, value)
        self.changed.emit()

    def get_layer(self, key: ProjectKey) -> Any:
        """Return the layer whose id the project stores under `key`, or None."""
        return self._project.mapLayer(self.read_project_entry(key))

    def set_image_layer(self, layer: Any) -> None:
        """Select `layer` as the image, and open it in the background."""
        self._attach_image_layer(layer)
        self._save_to_project()

    def set_roi_layer(self, layer: Any, class_field: str = "") -> None:
        """Select the layer of ROIs.

        Args:
            layer: A polygon or point layer. With None, the next edit creates a GeoPackage.
            class_field: The field that holds the classes. It is inferred if empty.
        """
        if self.roi_editor:  # a legend belongs to the layer that it was loaded into
            self._project.removeEntry(PROJECT_SCOPE, ProjectKey.LEGEND_PATH.value)
        self._attach_roi_layer(layer, class_field)
        self._save_to_project()

    def set_current_class(self, entry: LegendEntry) -> None:
        """Make `entry` the class that receives new ROIs."""
        self._current_key = entry.key
        self._save_to_project()
        self.current_class_changed.emit()

    def set_option(self, option: DockOption, value: int) -> None:
        """Set `option` to `value`, and store it in the project."""
        self.options[option] = int(value)
        self._save_to_project()
        self.changed.emit()

    def set_excluded_bands(self, text: str) -> None:
        """Reopen the image without the bands that `text` lists, if the list has changed."""
        text = text.strip()
        if text != self.excluded_bands:
            self.excluded_bands = text
            self.image_source = None
            self._save_to_project()
            self._open_image()

    def load_legend(self, path: str) -> None:
        """Add the classes of the legend file at `path` to the ROI layer."""
        self._ensure_roi_editor().import_classes(read_legend(path).classes)
        self.write_project_entry(ProjectKey.LEGEND_PATH, path)

    def add_class(self) -> LegendEntry:
        """Add a class with a default name, make it the current class, and return it."""
        entry = self._ensure_roi_editor().add_class()
        self.set_current_class(entry)
        return entry

    def add_roi(self, geometry: Any, crs: Any, entry: LegendEntry | None = None) -> None:
        """Add a polygon to the ROI layer.

        Args:
            geometry: The polygon.
            crs: Its CRS.
            entry: Its class. The default, also if that class has been deleted, is the current
                class. A first class is created if there is none.

        Raises:
            UserError: If the polygon is empty or misses the image, or the layer rejects it.
        """
        polygon = to_raster_polygon(geometry, crs, self.image_layer)
        if self.roi_editor and not self.classes:
            self.roi_editor.wait_for_read()
        requested_class = self._find_class(entry.key) if entry else None
        target_class = requested_class or self.current_class or self.add_class()
        self._ensure_roi_editor().add_roi(target_class, polygon, self.image_layer.crs())

    def restore_from_project(self, *_: object) -> None:
        """Replace the state with the one that the project stores."""
        for option, default in OPTION_DEFAULTS.items():
            value = self._project.readNumEntry(PROJECT_SCOPE, option.value, default)[0]
            self.options[option] = value
        self._current_key = to_class_key(self.read_project_entry(ProjectKey.CURRENT_CLASS))
        self.excluded_bands = self.read_project_entry(ProjectKey.EXCLUDED_BANDS)
        class_field = self.read_project_entry(ProjectKey.CLASS_FIELD)
        self._attach_roi_layer(self.get_layer(ProjectKey.ROI_LAYER), class_field)
        self._attach_image_layer(self.get_layer(ProjectKey.IMAGE_LAYER))
        self._schedule_default_image()
        self.restored.emit()

    def _save_to_project(self) -> None:
        editor = self.roi_editor
        entries = {
            ProjectKey.IMAGE_LAYER: self.image_layer.id() if self.image_layer else "",
            ProjectKey.ROI_LAYER: editor.layer.id() if editor else "",
            ProjectKey.CLASS_FIELD: editor.class_field if editor else "",
            ProjectKey.CURRENT_CLASS: "" if self._current_key is None else str(self._current_key),
            ProjectKey.EXCLUDED_BANDS: self.excluded_bands,
        }
        for key, text in entries.items():
            self._project.writeEntry(PROJECT_SCOPE, key.value, text)
        for option, value in self.options.items():
            self._project.writeEntry(PROJECT_SCOPE, option.value, value)

    def _find_class(self, key: ClassKey | None) -> LegendEntry | None:
        return next((entry for entry in self.classes if entry.key == key), None)

    def _ensure_roi_editor(self) -> RoiEditor:
        """Return the ROI editor, after creating a GeoPackage if no layer is selected."""
        if self.roi_editor is None:
            layer = create_roi_layer(self.image_layer)
            self.info_posted.emit(f"ROIs are saved as you draw, in {get_layer_path(layer)}")
            self.set_roi_layer(layer)
        assert self.roi_editor is not None  # nosec B101
        return self.roi_editor

    def _attach_roi_layer(self, layer: Any, class_field: str = "") -> None:
        if self.roi_editor:
            self.roi_editor.close()
        self.roi_editor = None
        if layer is not None:
            self.roi_editor = RoiEditor(layer, class_field or infer_class_field(layer))
            self.roi_editor.changed.connect(self.changed)
            self.roi_editor.failed.connect(self.warning_posted)
        self.changed.emit()

    def _attach_image_layer(self, layer: Any) -> None:
        for signal in self._get_image_signals():
            signal.disconnect(self._open_image)
        self.image_layer = layer
        self.image_source = None
        for signal in self._get_image_signals():
            signal.connect(self._open_image)
        self._open_image()

    def _get_image_signals(self) -> list[Any]:
        """Return the signals that follow a change of the image's file, CRS or nodata values."""
        layer = self.image_layer
        return [layer.dataSourceChanged, layer.crsChanged, layer.repaintRequested] if layer else []

    def _open_image(self, *_: object) -> None:
        """Open the image in the background, unless its source is unchanged."""
        source = None
        error_text = ""
        if self.image_layer:
            try:
                source = get_raster_source(self.image_layer)
            except UserError as error:
                error_text = format_error(error)
        if source and source == self.image_source:
            return
        self.image_source = source
        self.spectrum_reader = None
        self.image_error = error_text
        self._open_jobs.cancel()
        if source:
            open_reader = partial(SpectrumReader, source, exclude_bands=self.excluded_bands)
            self._open_jobs.start_job(open_reader, self._set_spectrum_reader)
        self.changed.emit()

    def _set_spectrum_reader(self, reader: SpectrumReader) -> None:
        self.spectrum_reader = reader
        self.changed.emit()

    def _set_image_error(self, message: str) -> None:
        self.image_error = message
        self.changed.emit()

    def _release_layer(self, layer_id: str) -> None:
        """Drop every reference to a layer that is about to be deleted."""
        self.layer_will_be_removed.emit(layer_id)
        if self.roi_editor and self.roi_editor.layer.id() == layer_id:
            self._attach_roi_layer(None)
        if self.image_layer and self.image_layer.id() == layer_id:
            self._attach_image_layer(None)
            self._schedule_default_image()

    def _handle_layers_removed(self, layer_ids: list[str]) -> None:
        self.layers_changed.emit()
        if any(self.read_project_entry(key) in layer_ids for key in _REFERENCED_LAYER_KEYS):
            self.changed.emit()

    def _schedule_default_image(self, *_: object) -> None:
        self._default_image_timer.start()
        self.layers_changed.emit()

    def _select_default_image(self) -> None:
        """Select the image with the most bands if none is selected.

        The user did not make this choice, so it is not saved and the project stays unmodified.
        """
        images = list(filter(is_multiband_image, self._project.mapLayers().values()))
        if images and not self.image_layer:
            self._attach_image_layer(max(images, key=lambda layer: layer.bandCount()))
