"""Reading AArch64 code. Its instructions are 32-bit words, and a mask tells each extension's from the others."""

from functools import cache

LEVELS = {"baseline": set[str]()}
_ENCODINGS = [
    ("SVE", 0x1E000000, 0x04000000),
    ("SME", 0x9E000000, 0x80000000),
    ("LSE", 0x3F208C00, 0x38200000),  # LDADD and its kin
    ("LSE", 0x3F20FC00, 0x38208000),  # SWP
    ("LSE", 0x3FA07C00, 0x08A07C00),  # CAS
    ("RCPC", 0x3FFFFC00, 0x38BFC000),
    ("CRC32", 0x7FE0E000, 0x1AC04000),
    ("AES", 0xFFFFCC00, 0x4E284800),
    ("SHA", 0xFFE08C00, 0x5E000000),
    ("SHA3", 0xFF000000, 0xCE000000),
    ("DOTPROD", 0x9FE0FC00, 0x0E809400),
    ("DOTPROD", 0x9FC0F400, 0x0F80E000),  # by element
    ("I8MM", 0xDFE0F400, 0x4E80A400),
    ("BF16", 0xBFE0EC00, 0x2E40EC00),
    ("FP16", 0x9F60C400, 0x0E400400),  # vectors
    ("FP16", 0xFFE00C00, 0x1EE00800),  # scalars
    ("RDM", 0xBF20F400, 0x2E008400),
]
_WRITE_FPCR = 0xD51B4400


def _words(code: bytes) -> memoryview:
    return memoryview(code[: len(code) & ~3]).cast("I")


@cache
def _extension_of(word: int) -> str:
    return next((name for name, mask, value in _ENCODINGS if word & mask == value), "")


def extensions(code: bytes) -> set[str]:
    words = _words(code)
    # libgcc's atomic helpers are in most binaries. Each tests a flag in w16 first, and falls back.
    if len(words) <= 32 and any(word & 0xFFC003FF == 0x39400210 for word in words[:3]):
        return set()
    # No mask looks at the lowest ten bits, which are registers.
    return set(map(_extension_of, {word & ~0x3FF for word in words})) - {""}


def sets_float_mode(code: bytes) -> bool:
    return any(word & ~0x1F == _WRITE_FPCR for word in _words(code))


def looks_unoptimized(code: bytes) -> bool:
    """The first argument goes straight to the stack, with `str x0` or `str w0` at an offset from sp."""
    return any(word & 0xBFC003FF == 0xB90003E0 for word in _words(code[:16]))
