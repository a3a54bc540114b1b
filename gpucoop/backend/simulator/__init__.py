"""Runs the lowered IR on the CPU, with each GPU thread as a fiber, and checks it as it goes."""
