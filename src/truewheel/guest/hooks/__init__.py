"""Code that runs in a project's own Pythons, where the rest of the guest cannot be imported."""
