"""Code that runs in a project's own Pythons (3.9 and later), where the rest of the guest cannot be imported."""
