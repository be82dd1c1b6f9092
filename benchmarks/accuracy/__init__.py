"""Accuracy benchmarks on public scenes. docs/methods/accuracy.md describes them."""
