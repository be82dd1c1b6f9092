"""Pseudo-labels for the unlabelled pixels, from an ensemble of kernel classifiers."""
