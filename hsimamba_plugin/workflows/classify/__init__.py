"""Classification of one image with a trained model."""
