"""The algorithms of the Toolbox group "Accuracy"."""
