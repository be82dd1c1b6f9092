"""The experiments of the accuracy benchmark."""
