"""Making a release, checking one, and publishing it."""
