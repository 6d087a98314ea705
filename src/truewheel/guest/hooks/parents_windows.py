"""The processes that have led to this one, on Windows."""

import ctypes

_QUERY = 0x1000


def lineage(pid: int) -> "list[int]":
    """Beginning with `pid`, which is this one's."""
    kernel, native = ctypes.CDLL("kernel32"), ctypes.CDLL("ntdll")
    found: list[int] = []
    while pid not in found and (process := kernel.OpenProcess(_QUERY, False, pid)):
        # PROCESS_BASIC_INFORMATION, whose last field is the parent.
        facts = (ctypes.c_size_t * 6)()
        native.NtQueryInformationProcess(ctypes.c_void_p(process), 0, facts, ctypes.sizeof(facts), None)
        kernel.CloseHandle(ctypes.c_void_p(process))
        found.append(pid)
        pid = facts[5]
    return found
