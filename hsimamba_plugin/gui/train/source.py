"""The panel that selects the image, its colour composite and the ROI layer."""

from functools import partial
from typing import Any

from qgis.core import (
    QgsContrastEnhancement,
    QgsFieldProxyModel,
    QgsMapLayerProxyModel,
    QgsMultiBandColorRenderer,
    QgsProject,
    QgsRasterLayer,
)
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QSignalBlocker, QTimer
from qgis.PyQt.QtWidgets import QFormLayout, QLineEdit, QWidget

from ...options import TrainOptions
from ...workflows.labelling.spectrum_reader import COLOUR_INFRARED, TRUE_COLOUR, CompositeChannel
from ..error_text import OPTION_LABELS
from ..state import DockState, is_multiband_image
from ..widgets.controls import create_action, create_row, create_tool_button, make_shrinkable


class SourcePanel(QWidget):
    """Selects the image, the bands to exclude, the ROI layer and its class field.

    Args:
        state: The dock's state.
    """

    def __init__(self, state: DockState) -> None:
        super().__init__()
        self._state = state

        layer_filter = QgsMapLayerProxyModel.Filter
        self.image_combo = QgsMapLayerComboBox()
        self.image_combo.setFilters(layer_filter.RasterLayer)
        self.roi_combo = QgsMapLayerComboBox()
        self.roi_combo.setFilters(layer_filter.PolygonLayer | layer_filter.PointLayer)
        self.roi_combo.setAllowEmptyLayer(True, "New GeoPackage")
        field_filter = QgsFieldProxyModel.Filter
        self.field_combo = QgsFieldComboBox()
        self.field_combo.setFilters(field_filter.Numeric | field_filter.String)
        for combo_box in (self.image_combo, self.roi_combo, self.field_combo):
            make_shrinkable(combo_box)
        self.true_colour_action = create_action(
            self, "truecolour", "True Colour", partial(self._apply_composite, TRUE_COLOUR)
        )
        self.infrared_action = create_action(
            self, "infrared", "Colour Infrared", partial(self._apply_composite, COLOUR_INFRARED)
        )
        _, exclude_spec = TrainOptions.get_declarations()["exclude_bands"]
        self.excluded_bands_edit = QLineEdit(
            placeholderText="Bands, or 1340-1450 nm", toolTip=exclude_spec.help
        )

        composite_buttons = map(create_tool_button, (self.true_colour_action, self.infrared_action))
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setSpacing(4)
        self._form.addRow(OPTION_LABELS["image"], create_row(self.image_combo, *composite_buttons))
        self._form.addRow(OPTION_LABELS["exclude_bands"], self.excluded_bands_edit)
        self._form.addRow(OPTION_LABELS["training"], self.roi_combo)
        self._form.addRow(OPTION_LABELS["field"], self.field_combo)

        # Only `activated` is a choice by the user. QGIS also changes the selection when layers are
        # added or removed, and `_update_widgets` reverts that.
        self.image_combo.activated.connect(
            lambda: state.set_image_layer(self.image_combo.currentLayer())
        )
        self.roi_combo.activated.connect(lambda: state.set_roi_layer(self.roi_combo.currentLayer()))
        self.field_combo.activated.connect(self._apply_class_field)
        self.excluded_bands_edit.editingFinished.connect(
            lambda: state.set_excluded_bands(self.excluded_bands_edit.text())
        )
        self._update_timer = QTimer(self, singleShot=True, interval=0, timeout=self._update_widgets)
        self.image_combo.layerChanged.connect(self._schedule_update)
        self.roi_combo.layerChanged.connect(self._schedule_update)
        QgsProject.instance().layersAdded.connect(self._schedule_update)
        state.changed.connect(self._update_widgets)

    def shut_down(self) -> None:
        """Disconnect from the project."""
        self._update_timer.stop()
        QgsProject.instance().layersAdded.disconnect(self._schedule_update)

    def _schedule_update(self, *_: object) -> None:
        self._update_timer.start()

    def _update_widgets(self) -> None:
        state = self._state
        editor = state.roi_editor
        roi_layer = editor.layer if editor else None
        non_image_rasters = [
            layer
            for layer in QgsProject.instance().mapLayers().values()
            if isinstance(layer, QgsRasterLayer) and not is_multiband_image(layer)
        ]
        with QSignalBlocker(self.image_combo), QSignalBlocker(self.roi_combo):
            self.image_combo.setExceptedLayerList(non_image_rasters)
            self.image_combo.setLayer(state.image_layer)
            self.roi_combo.setLayer(roi_layer)
        if not self.excluded_bands_edit.hasFocus():
            self.excluded_bands_edit.setText(state.excluded_bands)

        if self.field_combo.layer() is not roi_layer:
            self.field_combo.setLayer(roi_layer)
        self.field_combo.setField(editor.class_field if editor else "")
        is_user_layer = editor is not None and not editor.is_plugin_layer
        self.field_combo.setVisible(is_user_layer)
        self._form.labelForField(self.field_combo).setVisible(is_user_layer)
        for action in (self.true_colour_action, self.infrared_action):
            action.setEnabled(state.spectrum_reader is not None)

    def _apply_class_field(self, *_: object) -> None:
        self._state.set_roi_layer(self.roi_combo.currentLayer(), self.field_combo.currentField())

    def _apply_composite(self, wavelengths: tuple[int, ...]) -> None:
        reader = self._state.spectrum_reader
        if reader is None:
            return
        layer = self._state.image_layer
        provider = layer.dataProvider()
        with self._state.report_errors():
            red, green, blue = reader.select_composite(wavelengths)
            renderer = QgsMultiBandColorRenderer(
                provider, red.band_number, green.band_number, blue.band_number
            )
            renderer.setRedContrastEnhancement(_create_stretch(provider, red))
            renderer.setGreenContrastEnhancement(_create_stretch(provider, green))
            renderer.setBlueContrastEnhancement(_create_stretch(provider, blue))
            layer.setRenderer(renderer)
            layer.triggerRepaint()
            QgsProject.instance().setDirty()


def _create_stretch(provider: Any, channel: CompositeChannel) -> Any:
    """Return a linear stretch. QGIS applies it after the band's scale and offset."""
    scale = provider.bandScale(channel.band_number)
    offset = provider.bandOffset(channel.band_number)
    limits = [value * scale + offset for value in (channel.minimum, channel.maximum)]
    stretch = QgsContrastEnhancement(provider.dataType(channel.band_number))
    stretch.setMinimumValue(min(limits), False)
    stretch.setMaximumValue(max(limits), False)
    algorithm = QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
    stretch.setContrastEnhancementAlgorithm(algorithm, False)
    return stretch
