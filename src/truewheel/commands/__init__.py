"""The commands that use a job's sandbox for something other than a wheel."""
