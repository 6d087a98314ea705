"""What was asked for, and the exact files that answer it. A lock never holds an address."""
