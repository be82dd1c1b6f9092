"""Classification of many images, on this machine or on a Dask cluster."""
