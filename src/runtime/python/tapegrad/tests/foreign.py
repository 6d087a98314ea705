"""Another library's side of DLPack, in ctypes, for what NumPy never produces."""

import ctypes as c

import numpy as np

Deleter = c.CFUNCTYPE(None, c.c_void_p)
LEGACY_NAME, VERSIONED_NAME = b"dltensor", b"dltensor_versioned"
READ_ONLY, COPIED = 1, 2

_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
_pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
_rename = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_SetName", c.pythonapi))


class Description(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Legacy(c.Structure):
    _fields_ = (("tensor", Description), ("context", c.c_void_p), ("deleter", Deleter))


class Versioned(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Description),
    )


def int64s(*values):
    return (c.c_int64 * len(values))(*values)


class Producer:
    """Lends float32 [0, 1, 2], with any field replaced. A `major` of 0 gives the layout from before versions."""

    def __init__(self, major=1, deleter=None, **fields):
        self.memory = np.arange(3, dtype=np.float32)
        self.deletions = deletions = []
        plain = {"data": self.memory.ctypes.data, "device_type": 1, "ndim": 1, "code": 2, "bits": 32, "lanes": 1}
        tensor = Description(**{**plain, "shape": int64s(3), **fields})
        shared = {"tensor": tensor, "deleter": Deleter(deletions.append) if deleter is None else deleter}
        self.managed = Versioned(major=major, **shared) if major else Legacy(**shared)

    def __dlpack__(self, **options):
        legacy = isinstance(self.managed, Legacy)
        if legacy and options:
            raise TypeError("__dlpack__() takes no keyword arguments")
        return _new_capsule(c.addressof(self.managed), LEGACY_NAME if legacy else VERSIONED_NAME, None)


def peek(capsule):
    """The struct in a versioned capsule, for as long as that lives."""
    return Versioned.from_address(_pointer_in(capsule, VERSIONED_NAME))


def take_over(capsule):
    """Consume a versioned capsule. The result calls its deleter, and ctypes lets go of the GIL for that."""
    managed = peek(capsule)
    _rename(capsule, b"used_dltensor_versioned")
    return lambda: managed.deleter(c.addressof(managed))
