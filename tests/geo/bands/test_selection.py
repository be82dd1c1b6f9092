import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.bands.selection import format_band_list, parse_band_list

WAVELENGTHS = np.arange(400.0, 1001.0, 100.0)


@pytest.mark.parametrize(
    "text", ["1-3, 7", "7;1 – 3,", "bands 1 to 3 and 7", "[1 2 3 7]", "3-1 7", "1..3, B7", "1:3,7"]
)
def test_parse_band_list_accepts_common_notations(text):
    assert parse_band_list(text, 7) == [0, 1, 2, 6]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("450-700 nm", [1, 2, 3]),
        ("0.45-0.7", [1, 2, 3]),
        ("0.45 - 0.7 µm; 7", [1, 2, 3, 6]),
        ("450-700 nm, >950nm", [1, 2, 3, 6]),
        ("2-4, 7", [1, 2, 3, 6]),
        ("590", [2]),
        ("1, >850 nm", [0, 5, 6]),
        ("1340-1450 nm", []),
    ],
)
def test_parse_band_list_accepts_wavelengths(text, expected):
    assert parse_band_list(text, 7, WAVELENGTHS) == expected


@pytest.mark.parametrize("text", ["0", "8", "1350-1450", "red", "1.5", "-2", "500 nm"])
def test_parse_band_list_rejects_invalid_items(text):
    with pytest.raises(UserError, match="band numbers"):
        parse_band_list(text, 7)


def test_format_band_list_merges_consecutive_bands():
    assert format_band_list([103, 0, 1, 2, 4]) == "1-3, 5, 104"
