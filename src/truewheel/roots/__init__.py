"""The file systems that jobs run in, put together from pinned parts."""
