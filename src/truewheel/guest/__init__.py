"""The code that runs inside the sandbox, on each job's Python, or on 3.10 where that is older.

It imports nothing else of truewheel. The host imports only `paths`, `protocol` and `garbage` from it.
"""
