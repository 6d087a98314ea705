"""The binaries of Windows."""
