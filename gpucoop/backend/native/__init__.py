"""A host function as machine code with its kernels' PTX, for C programs to link."""
