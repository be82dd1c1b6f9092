"""The Train page: draw ROIs, inspect their spectra and preview the map."""
