"""The WKB encoder and decoder, with OGR as the oracle."""

import numpy as np
import pytest
from osgeo import ogr

from hsimamba_plugin.geo.io import wkb

LINE = "LINESTRING (0 0, 1 2, 3 5)"
POLYGON_WITH_HOLE = "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 2 1, 2 3, 1 1))"


def to_wkb(wkt, byte_order=ogr.wkbNDR):
    return bytes(ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb(byte_order))


def test_encode_point_matches_ogr():
    assert wkb.encode_point(1.5, -2) == to_wkb("POINT (1.5 -2)")


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        (to_wkb("POINT (1.5 -2)"), (1.5, -2)),
        (to_wkb("POINT (1.5 -2)", ogr.wkbXDR), None),
        (to_wkb("POINT Z (1 2 3)"), None),
        (b"", None),
    ],
)
def test_decode_point_accepts_only_little_endian_2d_points(encoded, expected):
    assert wkb.decode_point(encoded) == expected


@pytest.mark.parametrize(
    ("wkt", "geometry_type", "ring_sizes"),
    [(LINE, wkb.LINE_STRING, [3]), (POLYGON_WITH_HOLE, wkb.POLYGON, [5, 4])],
)
def test_encode_rings_inverts_split_rings(wkt, geometry_type, ring_sizes):
    rings = [wkb.decode_vertices(ring) for ring in wkb.split_rings(to_wkb(wkt))]
    assert [len(ring) for ring in rings] == ring_sizes
    assert wkb.encode_rings(geometry_type, ring_sizes, np.concatenate(rings)) == to_wkb(wkt)


def test_geometry_batch_replaces_vertices_of_all_rings():
    batch = wkb.GeometryBatch([to_wkb(LINE), to_wkb(POLYGON_WITH_HOLE), to_wkb("POINT (4 6)")])
    assert batch.ring_starts.tolist() == [0, 3, 8, 12]
    assert batch.ring_geometry_indices.tolist() == [0, 1, 1, 2]
    batch.set_vertices(batch.get_vertices() * (10, -1) + (0, 1))
    assert batch.to_wkb_list() == [
        to_wkb("LINESTRING (0 1, 10 -1, 30 -4)"),
        to_wkb("POLYGON ((0 1, 90 1, 90 -8, 0 -8, 0 1), (10 0, 20 0, 20 -2, 10 0))"),
        to_wkb("POINT (40 -5)"),
    ]
