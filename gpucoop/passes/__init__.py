"""The passes, a file each. `pipeline.py` puts them in order."""
