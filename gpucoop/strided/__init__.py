"""The arithmetic of strided arrays, which the compiler and the runtime share."""
