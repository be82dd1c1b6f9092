"""Recognition of spectra outside the labelled classes: the "Other" class, and novelty."""
