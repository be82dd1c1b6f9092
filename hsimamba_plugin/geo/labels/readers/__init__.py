"""Reading labels, legends and class rules from files, without QGIS."""
