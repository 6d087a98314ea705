"""Which parts a job's roots are made of."""

from truewheel.compilers import COMPILERS
from truewheel.guest import paths
from truewheel.locks.model import Spec
from truewheel.plan.jobs import Job
from truewheel.targets import BUILD_GLIBC, BUILD_MACHINE, GLIBCS

SYSTEM, HEADERS, BUILD_TOOLS = paths.SYSTEM_PACKAGES, paths.HEADER_PACKAGES, paths.BUILD_TOOLS
TEST_TOOLS = "test-tools"
NATIVE_COMPILER, NATIVE_SYSROOT = "gcc", f"sysroot-{GLIBCS[0]}"


def compiler(job: Job) -> str:
    return job.target.part(job.settings.toolchain)


def python(job: Job) -> str:
    """The one that the wheel is for. Builds run on `job.python.part`, which is the build machine's."""
    return job.target.part(job.python.part)


def emulator(job: Job) -> str:
    return job.target.part("qemu")


def sysroot(job: Job, glibc: str) -> str:
    return job.target.part(f"sysroot-{glibc}")


def sysroot_path(job: Job) -> str:
    """The headers and libraries that the job's code is compiled against."""
    return f"{paths.part(sysroot(job, job.settings.glibc))}/{job.target.triplet}/sysroot"


def bare_compiler(job: Job) -> list[str]:
    """The command that compiles and links C for the target, with none of the settings' flags."""
    toolchain, triplet = COMPILERS[job.settings.toolchain], job.target.triplet
    driver = f"{paths.part(compiler(job))}/bin/{toolchain.drivers['c'].format(triplet=triplet)}"
    flags = (flag.format(triplet=triplet) for flag in (*toolchain.flags, *toolchain.link_flags))
    return [driver, *flags, f"--sysroot={sysroot_path(job)}"]


def for_build(language: str) -> list[str]:
    """In a cross build, the command that compiles for the build machine."""
    driver = COMPILERS[NATIVE_COMPILER].drivers[language].format(triplet=BUILD_MACHINE.triplet)
    sysroot = f"{paths.part(NATIVE_SYSROOT)}/{BUILD_MACHINE.triplet}/sysroot"
    return [f"{paths.part(NATIVE_COMPILER)}/bin/{driver}", f"--sysroot={sysroot}"]


def build_packages(job: Job) -> dict[str, Spec]:
    """What the settings add from conda-forge for the build, by the name of its part."""
    settings = job.settings
    specs = {
        SYSTEM: Spec(_in_order(settings.system_packages), platform=job.target.conda_platform, glibc=settings.glibc),
        HEADERS: Spec(_in_order(settings.header_packages)),
        BUILD_TOOLS: Spec(_in_order(settings.build_tools)),
    }
    return {name: spec for name, spec in specs.items() if spec.packages}


def test_packages(job: Job) -> dict[str, Spec]:
    tools = _in_order(job.settings.test_tools)
    return {TEST_TOOLS: Spec(tools, platform=job.target.conda_platform, glibc=BUILD_GLIBC)} if tools else {}


def _in_order(packages: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(packages)))
