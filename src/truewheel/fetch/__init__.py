"""Resolving needs to pins, and fetching pins into the store. No other package downloads what a build uses."""
