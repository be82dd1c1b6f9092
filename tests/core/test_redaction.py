import pytest
from hypothesis import given
from hypothesis import strategies as st

from hsimamba_plugin.core.redaction import (
    escape_csv_formula,
    redact_message,
    redact_path,
    unescape_csv_formula,
)


@pytest.mark.parametrize(
    "source, expected",
    [
        ("/home/client/a.tif", "a.tif"),
        (r"C:\Users\client\a b.tif", "a b.tif"),
        ("/home/client/cube.zarr/", "cube.zarr"),
        ("/home/client/r.gpkg|layername=a/b", "r.gpkg|layername=a/b"),
        ("/vsicurl/https://me:key@host.test/client/a.tif?sig=a/b.c&x=1", "a.tif"),
        ("/vsicurl?use_head=no&url=https%3A%2F%2Fhost.test%2Fclient%2Fa.tif%3Fsig%3Dkey", "a.tif"),
        ('NETCDF:"/home/client/a.nc":cube', 'NETCDF:"a.nc":cube'),
        (
            "delimitedtext://file:///home/client/p.csv?xField=e",
            "delimitedtext://file:p.csv?xField=e",
        ),
        ("PG:dbname=client password=key", "unnamed source"),
    ],
)
def test_redact_path_removes_directories_and_credentials(source, expected):
    assert redact_path(source) == expected


def test_redact_message_removes_directories_and_queries():
    source = "/vsicurl/https://host.test/client/a.tif?sig=key"
    text = f"Cannot open {source}: no https://host.test/b.tif?sig=key here."
    redacted = redact_message(text, source)
    assert "key" not in redacted
    assert "client" not in redacted


@pytest.mark.parametrize(
    "text, expected",
    [("=1+1", "'=1+1"), ("a;@b", "a;'@b"), (' "+a', "' \"+a"), ("-12", "-12"), ("a-b", "a-b")],
)
def test_escape_csv_formula_prefixes_each_possible_cell(text, expected):
    assert escape_csv_formula(text) == expected


@given(st.text('=+-@;\t\n "a1'))
def test_unescape_csv_formula_inverts_escape(text):
    assert unescape_csv_formula(escape_csv_formula(text)) == text
