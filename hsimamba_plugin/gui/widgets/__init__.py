"""Widgets that several pages of the dock use."""
