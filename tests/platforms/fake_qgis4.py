"""A substitute for QGIS 4: the real Qt 6, with mocks of QGIS's own classes."""

import importlib
import sys
from types import ModuleType
from unittest.mock import MagicMock

from PyQt6 import QtGui, QtWidgets, sip
from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QDockWidget, QGroupBox, QScrollArea, QWidget

# The plugin subclasses these, or passes them to isinstance, so they must be real classes.
_CLASS_NAME_SUFFIXES = ("Algorithm", "Provider", "RasterLayer", "MultipleLayers")


class MockFallback:
    """Creates a mock for each public attribute that the instance lacks."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, MagicMock())
        return self.__dict__[name]


class MockFallbackType(type):
    """Does the same for class attributes, such as enums."""

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return MagicMock()


class FakeQgisClass(MockFallback, metaclass=MockFallbackType):
    def __init__(self, *args, **kwargs):
        pass


class FakeProject(MockFallback, QObject):
    cleared = pyqtSignal()
    layersAdded = pyqtSignal(list)
    layersRemoved = pyqtSignal(list)
    layerWillBeRemoved = pyqtSignal(str)
    readProject = pyqtSignal(object)
    writeProject = pyqtSignal(object)

    def readEntry(self, scope, key):
        return "", False

    def readNumEntry(self, scope, key, default):
        return default, False

    def mapLayer(self, layer_id):
        return None

    def mapLayers(self):
        return {}


class FakeMapTool(MockFallback, QObject):
    def __init__(self, canvas):
        super().__init__()
        self.canvas = lambda: canvas

    def setAction(self, action):
        self.action = lambda: action


class FakeDigitizeTool(FakeMapTool):
    CaptureMode = MagicMock()
    digitizingCompleted = pyqtSignal(object)

    def __init__(self, canvas, digitizing_dock, mode):
        super().__init__(canvas)


class FakeCanvas(MockFallback, QWidget):
    destinationCrsChanged = pyqtSignal()
    extentsChanged = pyqtSignal()
    xyCoordinates = pyqtSignal(object)


class FakeDockWidget(QDockWidget):
    def setUserVisible(self, visible):
        self.setVisible(visible)


class FakeComboBox(MockFallback, QComboBox):
    layerChanged = pyqtSignal(object)


class FakeScrollArea(QScrollArea):
    def setVerticalOnly(self, vertical_only):
        pass


def _register_module(name, /, **attributes):
    module = ModuleType(name)
    vars(module).update(attributes)
    sys.modules[name] = module
    return module


def _register_mock_module(name, **attributes):
    """Register a module that creates a mock for each name that is not in `attributes`."""

    def create_attribute(attribute_name):
        if attribute_name.startswith("_"):
            raise AttributeError(attribute_name)
        if attribute_name.endswith(_CLASS_NAME_SUFFIXES):
            value = MockFallbackType(attribute_name, (FakeQgisClass,), {})
        else:
            value = MagicMock()
        return vars(module).setdefault(attribute_name, value)

    module = _register_module(name, __getattr__=create_attribute, **attributes)


def install_modules(profile_directory):
    """Register the packages `qgis` and `processing` in `sys.modules`."""
    _register_module("qgis")
    qt_modules = {
        name: importlib.import_module(f"PyQt6.{name}") for name in ("QtCore", "QtGui", "QtXml")
    }
    # Of the classes that Qt 6 moved to QtGui, QGIS's compatibility layer aliases only these.
    aliases = {name: getattr(QtGui, name) for name in ("QAction", "QActionGroup", "QShortcut")}
    qt_modules["QtWidgets"] = _register_module("qgis.PyQt.QtWidgets", **(vars(QtWidgets) | aliases))
    _register_module("qgis.PyQt", sip=sip, **qt_modules)
    sys.modules.update({f"qgis.PyQt.{name}": module for name, module in qt_modules.items()})

    application = MagicMock()
    application.qgisSettingsDirPath.return_value = str(profile_directory)
    application.getThemeIcon.return_value = QtGui.QIcon()
    project = FakeProject()
    _register_mock_module(
        "qgis.core", QgsApplication=application, QgsProject=MagicMock(instance=lambda: project)
    )
    _register_mock_module(
        "qgis.gui",
        QgsDockWidget=FakeDockWidget,
        QgsCollapsibleGroupBox=QGroupBox,
        QgsScrollArea=FakeScrollArea,
        QgsMapLayerComboBox=FakeComboBox,
        QgsFieldComboBox=FakeComboBox,
        QgsMapTool=FakeMapTool,
        QgsMapToolDigitizeFeature=FakeDigitizeTool,
    )
    _register_mock_module("processing")
