"""The stages of a job. None imports another, and only `provision` fetches."""
