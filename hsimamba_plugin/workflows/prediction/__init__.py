"""Streaming of images to the engine and writing of maps, for training and classification."""
