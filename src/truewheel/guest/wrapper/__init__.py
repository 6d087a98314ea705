"""What builds find in place of the compilers and binary tools, and what those record."""
