"""The jobs that all interfaces share, as plain functions."""
