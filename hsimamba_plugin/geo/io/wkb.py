"""Encoding and decoding simple geometries as well-known binary (WKB), without OGR.

OGR's Python bindings access vertices one at a time, which is too slow for large layers. This
module handles only little-endian, two-dimensional points, line strings and polygons.
"""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

POINT = 1
LINE_STRING = 2
POLYGON = 3
VERTEX_BYTES = 16  # x and y, as float64

_LITTLE_ENDIAN = 1
_HEADER = struct.Struct("<BI")  # byte order and geometry type
_COUNT = struct.Struct("<I")  # of rings or vertices
_VERTEX = struct.Struct("<dd")
_POINT_HEADER = _HEADER.pack(_LITTLE_ENDIAN, POINT)


def encode_point(x: float, y: float) -> bytes:
    """Return the WKB of the point at `x`, `y`."""
    return _POINT_HEADER + _VERTEX.pack(x, y)


def encode_rings(geometry_type: int, ring_sizes: Sequence[int], vertices: np.ndarray) -> bytes:
    """Return the WKB of a line string or a polygon.

    Args:
        geometry_type: `LINE_STRING` or `POLYGON`.
        ring_sizes: The number of vertices in each ring. A line string has one ring.
        vertices: The x and y of all rings in order, shape (vertex, 2).
    """
    chunks = [_HEADER.pack(_LITTLE_ENDIAN, geometry_type)]
    if geometry_type == POLYGON:
        chunks.append(_COUNT.pack(len(ring_sizes)))
    start = 0
    for size in ring_sizes:
        chunks.append(_COUNT.pack(size))
        chunks.append(vertices[start : start + size].astype("<f8").tobytes())
        start += size
    return b"".join(chunks)


def decode_point(wkb: bytes) -> tuple[float, float] | None:
    """Return the x and y of `wkb`, or None unless it is a little-endian 2D point."""
    if len(wkb) != _HEADER.size + VERTEX_BYTES or not wkb.startswith(_POINT_HEADER):
        return None
    return _VERTEX.unpack_from(wkb, _HEADER.size)


def split_rings(wkb: bytes) -> list[bytes]:
    """Return the vertex buffer of each ring of `wkb`. A point or a line string has one ring."""
    return [
        wkb[offset : offset + VERTEX_BYTES * vertex_count]
        for offset, vertex_count in _iterate_rings(wkb)
    ]


def decode_vertices(buffer: bytes) -> np.ndarray:
    """Return a vertex `buffer` from `split_rings` as a read-only array of shape (vertex, 2)."""
    return np.frombuffer(buffer, "<f8").reshape(-1, 2)


def _iterate_rings(wkb: bytes) -> Iterator[tuple[int, int]]:
    """Yield the byte offset of each ring's first vertex, and its number of vertices."""
    _, geometry_type = _HEADER.unpack_from(wkb)
    offset = _HEADER.size
    if geometry_type == POINT:
        yield offset, 1
        return
    if geometry_type == POLYGON:
        offset += _COUNT.size  # skips the number of rings
    while offset < len(wkb):
        (vertex_count,) = _COUNT.unpack_from(wkb, offset)
        offset += _COUNT.size
        yield offset, vertex_count
        offset += VERTEX_BYTES * vertex_count


class GeometryBatch:
    """Many geometries in one buffer, whose vertices are read and replaced as one array.

    Args:
        geometries: The WKB of at least one non-empty geometry.

    Attributes:
        ring_starts: The index of each ring's first vertex, shape (ring,).
        ring_geometry_indices: The index of each ring's geometry, shape (ring,). The first ring of
            a polygon is its exterior.
    """

    def __init__(self, geometries: Sequence[bytes]) -> None:
        self._buffer = bytearray().join(geometries)
        self._bounds = np.cumsum([0, *map(len, geometries)]).tolist()
        rings = [
            (index, self._bounds[index] + offset, vertex_count)
            for index, wkb in enumerate(geometries)
            for offset, vertex_count in _iterate_rings(wkb)
        ]
        self.ring_geometry_indices, ring_offsets, ring_sizes = np.array(rings, np.int64).T
        self.ring_starts = np.cumsum(ring_sizes) - ring_sizes
        index_in_ring = np.arange(ring_sizes.sum()) - np.repeat(self.ring_starts, ring_sizes)
        x_offsets = np.repeat(ring_offsets, ring_sizes) + VERTEX_BYTES * index_in_ring
        self._coordinate_offsets = np.column_stack([x_offsets, x_offsets + 8])
        # WKB does not align its numbers, so this view has a float64 at every byte offset.
        self._floats: np.ndarray = np.ndarray(
            len(self._buffer) - 7, "<f8", self._buffer, strides=(1,)
        )

    def get_vertices(self) -> np.ndarray:
        """Return a copy of all vertices, shape (vertex, 2)."""
        return self._floats[self._coordinate_offsets]

    def set_vertices(self, vertices: np.ndarray) -> None:
        """Replace all vertices with `vertices`, shape (vertex, 2)."""
        self._floats[self._coordinate_offsets] = vertices

    def to_wkb_list(self) -> list[bytes]:
        """Return the WKB of each geometry."""
        return [
            bytes(self._buffer[start:end])
            for start, end in zip(self._bounds[:-1], self._bounds[1:], strict=True)
        ]
