"""The gradient matrix and the rest of the suite: `pytest -n auto --pyargs tapegrad.tests`."""
