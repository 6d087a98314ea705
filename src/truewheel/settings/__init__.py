"""One model of the settings, and the layers that fill it."""
