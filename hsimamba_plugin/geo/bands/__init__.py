"""Band metadata, and the matching of an image's bands and value scale to a model's."""
