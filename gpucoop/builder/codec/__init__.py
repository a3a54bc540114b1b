"""Encoding trees as Python objects, for the code that reads, rewrites and decodes them."""
