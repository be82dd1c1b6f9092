"""Interactive labelling: class spectra, the magic wand, previews, suggestions and validation."""
