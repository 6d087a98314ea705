"""The cache on disk, and the only code that reaches the network to fill it."""
