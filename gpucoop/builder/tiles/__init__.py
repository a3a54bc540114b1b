"""Tiles in the kernel language. `gpucoop.tile` has the public names."""
