"""Diagnostics for the report: band importance and label noise."""
