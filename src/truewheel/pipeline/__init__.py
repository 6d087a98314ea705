"""The order of the stages, and what passes between them."""
