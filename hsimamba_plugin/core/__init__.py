"""Errors, feedback, limits, windows and atomic outputs, which every other layer may import."""
