"""Reading a project, and copying it cleanly. Nothing here runs any of its code."""
