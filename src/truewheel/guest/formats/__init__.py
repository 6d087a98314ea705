"""Reading and writing the files that a build gives."""
