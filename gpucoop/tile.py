"""Tiles: small matrices that a group of warps holds, multiplies and reduces together."""
