"""Taking in the wheels that other machines built. Nothing here runs anything of theirs."""
