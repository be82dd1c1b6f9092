"""Combining band files, dates and auxiliary rasters into one virtual raster (VRT)."""
