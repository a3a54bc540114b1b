"""The commands `gpucoop-opt` and `gpucoop-run`."""
