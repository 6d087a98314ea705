"""The architectures that wheels are built for, as rows of data."""

from dataclasses import dataclass

GLIBCS = ("2.17", "2.28")
# Build programs run on this glibc, whichever one the code is linked against.
BUILD_GLIBC = GLIBCS[-1]


@dataclass(frozen=True)
class Target:
    name: str
    conda_platform: str
    triplet: str
    docker_name: str
    # `e_machine` in the header of its ELF files.
    elf_machine: int
    # The compiler flags of each value of the `cpu` setting.
    cpus: dict[str, tuple[str, ...]]
    # Appended to the name of a compiler, sysroot or Python among the toolchains.
    part_suffix: str = ""
    # The processor that QEMU plays: one with the baseline and little else, so that newer instructions fail the tests.
    emulated_cpu: str = ""

    @property
    def is_foreign(self) -> bool:
        return self.name != BUILD_MACHINE.name

    def part(self, name: str) -> str:
        return name + self.part_suffix

    def platform_tag(self, glibc: str) -> str:
        return f"manylinux_{glibc.replace('.', '_')}_{self.name}"

    def platform_tags(self, glibc: str) -> list[str]:
        """Every tag that a system with this glibc accepts, the newest first."""
        aliases = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
        tags = []
        for minor in range(int(glibc.removeprefix("2.")), 4, -1):
            tags.append(self.platform_tag(f"2.{minor}"))
            if minor in aliases:
                tags.append(f"{aliases[minor]}_{self.name}")
        return tags


BUILD_MACHINE = Target(
    name="x86_64",
    conda_platform="linux-64",
    triplet="x86_64-conda-linux-gnu",
    docker_name="amd64",
    elf_machine=62,
    cpus={"baseline": (), "avx": ("-march=x86-64-v2", "-mavx"), "avx2": ("-march=x86-64-v3",)},
)
_AARCH64 = Target(
    name="aarch64",
    conda_platform="linux-aarch64",
    triplet="aarch64-conda-linux-gnu",
    docker_name="arm64",
    elf_machine=183,
    cpus={"baseline": ()},
    part_suffix="-aarch64",
    emulated_cpu="cortex-a72",
)
TARGETS = {target.name: target for target in [BUILD_MACHINE, _AARCH64]}
