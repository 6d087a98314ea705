"""The processors that wheels are built for, as rows of data."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    name: str
    conda_platform: str
    docker_name: str
    # Python's and Debian's name for a system of this processor with glibc.
    multiarch: str
    # `e_machine` in the header of its ELF files.
    elf_machine: int
    byte_order: Literal["little", "big"] = "little"
    # The compiler flags of each value of the `cpu` setting.
    cpus: dict[str, tuple[str, ...]] = field(default_factory=lambda: {"baseline": ()}, compare=False)
    # Appended to the name of a compiler, sysroot or Python among the toolchains.
    part_suffix: str = ""
    # The processor that QEMU plays: one with the baseline and little else, so that newer instructions fail the tests.
    emulated_cpu: str = ""


_LEVELS = {"baseline": (), "avx": ("-march=x86-64-v2", "-mavx"), "avx2": ("-march=x86-64-v3",)}
X86_64 = Architecture("x86_64", "linux-64", "amd64", "x86_64-linux-gnu", 62, cpus=_LEVELS)
AARCH64 = Architecture(
    "aarch64", "linux-aarch64", "arm64", "aarch64-linux-gnu", 183, part_suffix="-aarch64", emulated_cpu="cortex-a72"
)
ARCHITECTURES = {arch.name: arch for arch in (X86_64, AARCH64)}
