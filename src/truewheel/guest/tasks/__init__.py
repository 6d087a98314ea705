"""What the host can ask of the guest: one module for each kind of request."""
