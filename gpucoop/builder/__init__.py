"""Python to IR: typed values whose operators add ops to the function being traced."""
