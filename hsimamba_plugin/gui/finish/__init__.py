"""The Finish page: correct a class map, post-process it and measure its areas."""
