"""The three networks, and their model files.

`scan` is the default network, `published` is HSIMamba as in the paper, and `format1` is the default
network of model format 1. They share `common` and do not import each other.
"""
