"""The metadata of a .hsimamba model file. Reading it requires neither torch nor GDAL."""

from .card import ClassInfo, ModelBands, ModelCard, OtherClass
from .file import read_card

__all__ = ["ClassInfo", "ModelBands", "ModelCard", "OtherClass", "read_card"]
