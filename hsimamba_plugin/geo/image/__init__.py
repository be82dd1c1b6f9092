"""Images: windowed reading, nodata, masks, and band statistics from a bounded sample."""
