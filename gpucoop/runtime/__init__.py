"""Runs compiled programs, on a GPU or on the simulator, behind one interface."""
