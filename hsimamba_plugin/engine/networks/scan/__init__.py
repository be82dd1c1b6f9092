"""The default network: a per-pixel classifier between two spatial scans with fixed weights."""
