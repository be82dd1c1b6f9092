"""Choosing class colours from class names, and parsing and formatting colours."""

import colorsys
import itertools
import math
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Iterator

_PALETTE_HUES = (0.58, 0.08, 0.33, 0.99, 0.76, 0.14, 0.49, 0.89)
_PALETTE_TONES = ((0.75, 0.85), (0.38, 0.97), (0.85, 0.52))  # saturation and value
_PALETTE_PERIOD = 240  # class numbers that differ by this start at the same palette entry
# Each colour's pattern of land cover terms, in English, German, French, Spanish, Portuguese and
# Italian, without accents. The first match wins: "bare field" is soil, and "tree shadow" is shadow.
_CONVENTIONAL_COLORS = {
    "#2b2b38": "shadow|shade|schatten|ombr[ae]|sombra",
    "#f2f2f7": "cloud|wolken?|nuage|nube|nuve[mn]",
    "#d6f0fa": "snow|ice|glacier|schnee|neige|nieve|neve",
    "#5a1e1e": "burn(t|ed)?|fire",
    "#d9d9d9": "other|background",
    "#3fa79a": "wetland|.*marsh|swamp|bog|fen|peat(land)?|reed|mangrove|moor|feuchtgebiet",
    "#c8402f": ".*roof|building|built|builtup|urban|impervious|house|residential|commercial"
    "|industrial|settlement|developed|city|village|dach|gebaude|siedlung|bati|urbain|urbano",
    "#5c5c63": "road|street|highway|asphalt|pave(d|ment)|parking|rail(way)?|sidewalk|strasse"
    "|route|carretera|estrada|strada",
    "#a8a39b": "rock|stone|concrete|gravel|fels|roche|roca",
    "#e8d7a0": "sand|beach|dune|desert|sable|arena|areia",
    "#b08452": "soil|bare|baresoil|barren|dirt|fallow|mud|boden|sol|suelo|solo|suolo",
    "#2f74d0": "water(body|bodies)?|lake|river|sea|ocean|pond|stream|reservoir|canal|wasser"
    "|gewasser|see|fluss|eau|lac|agua|rio|lago|acqua",
    "#14532d": "conifer(ous)?|pine|spruce|fir|evergreen|nadelwald",
    "#1f7a34": "tree|.*forest|wood(land)?|deciduous|broadleaf|oak|beech|canopy|.*wald|baume?"
    "|foret|arbre|bosque|arbol(es)?|floresta|arvore|bosco",
    "#8a9a3b": "shrub(land)?|scrub|bush(es)?|heath|busch",
    "#8fd05a": "grass(land)?|lawn|meadow|pasture|herbaceous|vegetation|veg|wiese|gras|grunland"
    "|prairie|herbe|pasto|pastagem|prato",
    "#e8c33c": "crop(land)?|agricultur(e|al)|farm(land)?|arable|field|corn|maize|cereal"
    "|acker|culture|cultivo",
}
_NEGATIONS = {"no", "non", "not"}
_MIN_RGB_DISTANCE = 55  # Euclidean, between two colours that a reader can distinguish
_MAX_CANDIDATES = 60


def iterate_palette() -> Iterator[str]:
    """Yield an infinite sequence of distinct colours, the most dissimilar ones first."""
    for cycle in itertools.count():
        brightness = 1 - 0.3 * (cycle * 0.382 % 1)
        for (saturation, value), hue in itertools.product(_PALETTE_TONES, _PALETTE_HUES):
            yield _convert_hsv_to_hex(hue + cycle * 0.047, saturation, value * brightness)


def get_conventional_color(name: str) -> str:
    """Return the conventional colour of the class `name`, such as blue for water, or else ""."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # splits camel case
    decomposed_name = unicodedata.normalize("NFKD", spaced_name.casefold())
    words = re.findall("[a-z]+", decomposed_name.encode("ascii", "ignore").decode())
    if _NEGATIONS.intersection(words):
        return ""
    for color, pattern in _CONVENTIONAL_COLORS.items():
        if any(re.fullmatch(f"({pattern})s?", word) for word in words):
            return color
    return ""


def choose_class_color(name: str, used_colors: Collection[str]) -> str:
    """Return a colour for a class, as "#rrggbb".

    The result depends only on the name, unless it would be too similar to a used colour.

    Args:
        name: The name of the class.
        used_colors: The colours of the other classes in the legend.
    """
    if re.fullmatch(r"(Class )?-?\d+", name):
        # The palette guarantees that consecutive numbers get dissimilar colours.
        start = (int(name.removeprefix("Class ")) - 1) % _PALETTE_PERIOD
        palette = itertools.islice(iterate_palette(), start, None)
        return next(color for color in palette if color not in used_colors)

    used_rgb_values = [to_rgb(color) for color in used_colors]
    rejected_candidates = []
    for color in itertools.islice(_iterate_candidate_colors(name), _MAX_CANDIDATES):
        rgb = to_rgb(color)
        distance = min((math.dist(rgb, other) for other in used_rgb_values), default=math.inf)
        if distance >= _MIN_RGB_DISTANCE:
            return color
        rejected_candidates.append((distance, color))
    return max(rejected_candidates)[1]


def to_rgb(color: str) -> tuple[int, ...]:
    """Convert a `color` of the form "#rrggbb" to red, green and blue from 0 to 255."""
    return tuple(bytes.fromhex(color[1:7]))


def to_hex_color(channels: Iterable[int]) -> str:
    """Convert the first three `channels`, clipped to the range 0 to 255, to "#rrggbb"."""
    return "#" + "".join(f"{min(max(channel, 0), 255):02x}" for channel in list(channels)[:3])


def _iterate_candidate_colors(name: str) -> Iterator[str]:
    """Yield the conventional colour and ever larger variations of it, or else hashed colours."""
    conventional_color = get_conventional_color(name)
    base_hue, base_saturation, base_value = colorsys.rgb_to_hsv(
        *(channel / 255 for channel in to_rgb(conventional_color or "#000000"))
    )
    for step in itertools.count():
        digest = zlib.crc32(f"{step} {name.casefold()}".encode(errors="replace")).to_bytes(4)
        hue, saturation, value = (byte / 255 for byte in digest[:3])
        if conventional_color:
            spread = min(step / 6, 1 + step / 60)
            yield _convert_hsv_to_hex(
                base_hue + 0.08 * spread * (hue - 0.5),
                base_saturation * (1 + spread * (saturation - 0.6)),
                base_value + 0.6 * spread * (value - 0.5),
            )
        else:
            # Hues from violet through red to yellow: blue and green suggest water and vegetation.
            yield _convert_hsv_to_hex(
                0.72 + 0.44 * hue, 0.3 + 0.6 * saturation, 0.55 + 0.45 * value
            )


def _convert_hsv_to_hex(hue: float, saturation: float, value: float) -> str:
    rgb = colorsys.hsv_to_rgb(hue % 1, min(max(saturation, 0), 1), min(max(value, 0.1), 1))
    return to_hex_color(round(255 * channel) for channel in rgb)
