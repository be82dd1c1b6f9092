"""One reader for each sensor, and the file access that several of them share.

A reader module defines:

- `PRODUCT_NAME`: the name of the product that it imports.
- `identify_product(source)`: the product name at any processing level, or None for another sensor.
- `read_product(source)`: a `SensorProduct`, or a `UserError` for a level that is not supported.
"""
