"""Pixel grids: georeferencing, ground areas, and operations on pixel coordinates."""
