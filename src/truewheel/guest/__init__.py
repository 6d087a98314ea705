"""The code that runs inside the sandbox, on each job's Python (3.10 and later).

It imports nothing else of truewheel. The host imports only `paths` and `protocol` from it.
"""
