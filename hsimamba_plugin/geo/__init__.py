"""Geospatial data: rasters, labels, maps and spectral libraries. All use of GDAL is here.

The subpackages are strict layers, and each imports only those before it: io, grid, bands, sensors,
image, maps, labels, library, stacking.
"""
