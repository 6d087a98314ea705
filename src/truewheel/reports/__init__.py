"""Reading results. Nothing here runs anything."""
