"""Readers of sensor products, and their conversion to GeoTIFF."""
