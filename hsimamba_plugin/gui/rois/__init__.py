"""Editing of the vector layers that hold regions of interest (ROIs) and corrections."""
