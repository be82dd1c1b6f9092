"""Partitioning a product's cube into reads."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hsimamba_plugin.geo.sensors.geotiff import MAX_READ_BYTES, plan_reads
from hsimamba_plugin.geo.sensors.product import PixelSource

cube_shapes = st.tuples(st.integers(1, 500), st.integers(1, 3000), st.integers(1, 3000))


@given(cube_shapes, cube_shapes)
def test_plan_reads_covers_each_chunk_once_within_memory_budget(shape, chunk_shape):
    dtype = np.dtype("f4")
    reads = plan_reads(PixelSource(shape, chunk_shape, dtype, read=None))

    value_counts = [(bands.stop - bands.start) * window.area for bands, window in reads]
    assert sum(value_counts) == math.prod(shape)
    assert max(value_counts) <= max(MAX_READ_BYTES // dtype.itemsize, math.prod(chunk_shape))
    origins = {(bands.start, window.row, window.col) for bands, window in reads}
    assert len(origins) == len(reads)
    assert not np.mod(list(origins), chunk_shape).any()
