"""Running commands in a root of locked packages: no network, no host files, no host environment."""
