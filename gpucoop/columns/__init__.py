"""A column's chunks: how they are shared, pickled, put on a device and listed in tables there."""
