"""Unsupervised radiometric adaptation of an image to a model's training scene."""
