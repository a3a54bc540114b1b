"""Groups and collectives as the kernel author writes them."""
