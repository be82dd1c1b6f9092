"""The default network of model format 1, which can classify but cannot be trained."""
