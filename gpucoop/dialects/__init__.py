"""The IR: our xDSL dialects, and the helpers that read, write and check it."""
