"""Reading and writing spectral libraries, and resampling them to an image's bands."""
