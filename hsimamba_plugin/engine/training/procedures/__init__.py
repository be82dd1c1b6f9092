"""The training procedure of each architecture."""
