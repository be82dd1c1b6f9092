"""The algorithms of the Toolbox group "Getting started"."""
