"""Class codes, names and colours: deriving, parsing, matching and merging them, without GDAL."""
