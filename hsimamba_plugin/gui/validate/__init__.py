"""The Validate page: label a random sample of a class map and report its accuracy."""
