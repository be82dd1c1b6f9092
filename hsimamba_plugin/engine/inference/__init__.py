"""Tiled inference: from the stored values of an image to classes and confidences."""
