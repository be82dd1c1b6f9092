"""Reading and writing class names and colours in QGIS style files (.qml)."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree  # nosec B405

from ...core.sources import Category
from ...legend.classes import normalize_text
from ...legend.colors import to_hex_color, to_rgb
from ...modelcard import ClassInfo

_POLYGON_LAYER_TYPE = "2"


def read_palette(path: str) -> tuple[Category, ...]:
    """Return the entries of the paletted sidecar style of the raster at `path`, if it has one."""
    entries = _read_style(path).iterfind(".//rasterrenderer/colorPalette/paletteEntry")
    return tuple(
        Category(entry.get("value"), entry.get("label", ""), _parse_color(entry.get("color", "")))
        for entry in entries
    )


def read_categories(path: str, field: str) -> tuple[Category, ...]:
    """Return the categories of a vector file's sidecar style.

    Args:
        path: The vector file.
        field: The class field. The result is empty unless the style is categorized on it.
    """
    renderer = _read_style(path).find(".//renderer-v2[@type='categorizedSymbol']")
    if renderer is None or renderer.get("attr", "").strip('"').lower() != field.lower():
        return ()
    symbol_colors = {
        symbol.get("name"): _read_symbol_color(symbol)
        for symbol in renderer.iterfind("symbols/symbol")
    }
    categories = []
    for entry in renderer.iterfind("categories/category"):
        color = symbol_colors.get(entry.get("symbol"), "")
        # A category that merges several values has a child element for each.
        for element in entry.findall("val") or [entry]:
            categories.append(Category(element.get("value"), entry.get("label", ""), color))
    return tuple(categories)


def write_palette(path: str, classes: Iterable[ClassInfo]) -> None:
    """Write `classes` as the sidecar style that QGIS applies to the raster at `path`."""
    root = _create_style_root()
    pipe = ElementTree.SubElement(root, "pipe")
    renderer = ElementTree.SubElement(
        pipe, "rasterrenderer", type="paletted", band="1", opacity="1", alphaBand="-1"
    )
    palette = ElementTree.SubElement(renderer, "colorPalette")
    for info in classes:
        ElementTree.SubElement(
            palette,
            "paletteEntry",
            value=str(info.code),
            label=normalize_text(info.name),
            color=info.color,
            alpha="255",
        )
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(Path(path).with_suffix(".qml"), "utf-8")


def build_categorized_style(field: str, classes: Iterable[ClassInfo]) -> str:
    """Return the QML of a polygon layer whose `field` contains the codes of `classes`."""
    root = _create_style_root()
    renderer = ElementTree.SubElement(root, "renderer-v2", type="categorizedSymbol", attr=field)
    categories = ElementTree.SubElement(renderer, "categories")
    symbols = ElementTree.SubElement(renderer, "symbols")
    for index, info in enumerate(classes):
        ElementTree.SubElement(
            categories,
            "category",
            value=str(info.code),
            label=normalize_text(info.name),
            symbol=str(index),
            render="true",
        )
        symbol = ElementTree.SubElement(symbols, "symbol", type="fill", name=str(index), alpha="1")
        fill = ElementTree.SubElement(symbol, "layer", {"class": "SimpleFill"}, enabled="1")
        options = ElementTree.SubElement(fill, "Option", type="Map")
        rgba = ",".join(map(str, (*to_rgb(info.color), 255)))
        for name, value in (("color", rgba), ("outline_style", "no")):
            ElementTree.SubElement(options, "Option", type="QString", name=name, value=value)
    ElementTree.SubElement(root, "layerGeometryType").text = _POLYGON_LAYER_TYPE
    return ElementTree.tostring(root, "unicode")


def _create_style_root() -> ElementTree.Element:
    return ElementTree.Element("qgis", version="3.22.0", styleCategories="Symbology")


def _read_style(path: str) -> ElementTree.Element:
    """Return the root of the sidecar style of `path`; an empty one if it is missing or invalid."""
    try:
        # The file is local, and ElementTree does not fetch external entities.
        return ElementTree.parse(Path(path).with_suffix(".qml")).getroot()  # nosec B314
    except (OSError, ValueError, ElementTree.ParseError):
        return ElementTree.Element("qgis")


def _read_symbol_color(symbol: ElementTree.Element) -> str:
    """Return a symbol's fill or marker colour, else its line colour, else ""."""
    for key in ("color", "line_color"):
        # Older versions of QGIS write `prop` elements, and newer ones `Option` elements.
        for path, attribute in (
            (f"layer/prop[@k='{key}']", "v"),
            (f"layer/Option/Option[@name='{key}']", "value"),
        ):
            element = symbol.find(path)
            if element is not None:
                return _parse_color(element.get(attribute, ""))
    return ""


def _parse_color(text: str) -> str:
    """Convert "#RRGGBB" or "red,green,blue,..." to "#rrggbb"; return "" for any other text."""
    if re.fullmatch("#[0-9a-fA-F]{6}", text):
        return text.lower()
    match = re.match(r"(\d+),(\d+),(\d+)", text)
    return to_hex_color(map(int, match.groups())) if match else ""
