"""Reading x86-64 code."""

import re
from functools import cache

from iced_x86 import CpuidFeature, Decoder, Instruction, Mnemonic

_V2 = {"SSE3", "SSSE3", "SSE4_1", "SSE4_2", "POPCNT", "CMPXCHG16B"}
_AVX = {*_V2, "AVX"}
_V3 = {*_AVX, "AVX2", "FMA", "F16C", "BMI1", "BMI2", "LZCNT", "MOVBE"}
# The extensions that each value of `cpu` includes.
LEVELS = {"baseline": set[str](), "avx": _AVX, "avx2": _V3}
# Extensions that compute. The rest are for kernels, or are ignored by processors that lack them.
_OPTIONAL = re.compile(rf"{'|'.join(_V3)}|AVX\w+|AMX\w+|V?AES|V?PCLMULQDQ|SHA|ADX|GFNI|FMA4|XOP|SSE4A")
_NAMES = {value: name for name, value in vars(CpuidFeature).items() if _OPTIONAL.fullmatch(name)}
# push rbp; mov rbp, rsp; perhaps more pushes and sub rsp; then the first argument goes straight to the stack.
_SPILLING_PROLOGUE = re.compile(
    rb"(\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5(\x53|\x41[\x54-\x57])*(\x48\x83\xec.|\x48\x81\xec....)?\x48?\x89[\x7d\xbd]",
    re.DOTALL,
)


@cache
def _extensions_of(code: int) -> frozenset[str]:
    instruction = Instruction()
    instruction.code = code  # type: ignore[assignment]
    # Compilers emit it for any processor, since older ones run it as BSF.
    if instruction.mnemonic == Mnemonic.TZCNT:
        return frozenset()
    return frozenset(_NAMES[feature] for feature in instruction.cpuid_features() if feature in _NAMES)


def extensions(code: bytes) -> set[str]:
    return set().union(*map(_extensions_of, {instruction.code for instruction in Decoder(64, code)}))


def sets_float_mode(code: bytes) -> bool:
    mnemonics = [instruction.mnemonic for instruction in Decoder(64, code)]
    # Converting a long double to an integer loads the x87 control word twice, the second time to restore it.
    return Mnemonic.LDMXCSR in mnemonics or Mnemonic.VLDMXCSR in mnemonics or mnemonics.count(Mnemonic.FLDCW) % 2 == 1


def looks_unoptimized(code: bytes) -> bool:
    return bool(_SPILLING_PROLOGUE.match(code))
