"""The plugin objects that `classFactory` returns to QGIS."""
