"""The algorithms of the Toolbox group "Classification"."""
