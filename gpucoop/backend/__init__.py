"""From lowered IR to what runs: PTX for a GPU, host code for the simulator, Python for the host."""
