"""Vortex files and arrays as encoding trees. Nothing here trusts a byte that it reads."""
