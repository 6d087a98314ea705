"""Matrices of builds: running one here, and handing it to a CI service."""
