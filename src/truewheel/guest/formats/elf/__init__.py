"""ELF binaries."""
