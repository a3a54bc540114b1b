"""Where a column's chunks come from, and how they get to a device and into tables there."""
