"""Size limits above which a job is rejected. docs/reference/inputs.md lists them."""

MAX_BANDS = 2048
MAX_CLASSES = 250
MAX_CLASS_NAME_LENGTH = 1000  # characters
MAX_MODEL_BYTES = 1024**3
MAX_AUXILIARY_BANDS = 8  # non-spectral bands; above this count, all bands get equal weights
MAX_LIBRARY_SPECTRA = 50_000
MAX_LIBRARY_BYTES = 512 * 2**20
MAX_PIXELS = 200_000**2  # of an image or a class map
