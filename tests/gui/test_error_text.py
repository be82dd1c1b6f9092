"""The dock's wording of errors."""

import pytest
from qgis.core import QgsProject, QgsRasterLayer

from hsimamba_plugin.core.errors import ErrorHint, UserError
from hsimamba_plugin.gui.error_text import format_error
from support import factories
from support.desktop.events import wait_until
from support.desktop.headless import open_headless_dock


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "Invalid."),
        ({"exclude_bands": "1-999"}, 'Leave out "1-999": Invalid.'),
        ({"min_area": 0.5, "keep": "Road"}, 'Minimum "0.5", But keep "Road": Invalid.'),
        ({"device": "auto"}, "Invalid."),
        ({"field": None}, "Class field: Invalid."),
        ({"other_class": True}, "Other: Invalid."),
    ],
)
def test_format_error_uses_dock_labels(options, expected):
    assert format_error(UserError("Invalid.", options=options)) == expected


def test_format_error_uses_qgis_wording_of_hint():
    assert "Layer Properties" in format_error(UserError("No wavelengths.", ErrorHint.SELECT_BANDS))


def test_dock_names_control_when_excluded_bands_are_invalid(qgis_app, tmp_path):
    path = factories.write_raster(tmp_path / "scene.tif", factories.make_scene()[0])
    with open_headless_dock() as dock:
        dock.state.set_image_layer(QgsProject.instance().addMapLayer(QgsRasterLayer(path, "scene")))
        dock.state.set_excluded_bands("infrared")
        wait_until(lambda: dock.state.image_error)
        assert dock.hint_label.text().startswith('Leave out "infrared": ')
