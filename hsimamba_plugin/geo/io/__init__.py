"""File access through GDAL: opening rasters, parsing headers, and reading tables and WKB."""
