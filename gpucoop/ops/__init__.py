"""The library: each call checks its arguments, builds a few lines of IR, and runs them."""
