"""What a wheel really needs, read from its bytes. Nothing here runs any of its code."""
