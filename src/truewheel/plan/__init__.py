"""Decisions, as data. Nothing here runs a sandbox or reaches the network."""
