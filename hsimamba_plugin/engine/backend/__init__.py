"""Array operations for numpy and torch, device selection, and lazy loading of torch."""
