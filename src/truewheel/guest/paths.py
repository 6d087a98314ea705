"""Where things are in every sandbox. Paths end up in binaries, so they never vary."""

PARTS = "/opt/truewheel"
GUEST_PARENT = "/usr/lib/truewheel"
STATIC_CXX = f"{GUEST_PARENT}/libstdc++.a"
APK = f"{GUEST_PARENT}/apk"
REAL_STRIP, REAL_AR, REAL_NM, REAL_PATCHELF = (f"{GUEST_PARENT}/{name}" for name in ("strip", "ar", "nm", "patchelf"))
# First on a repair command's path: see `tools`.
TOOLS = f"{GUEST_PARENT}/bin"
GUEST = f"{GUEST_PARENT}/guest"
WRAPPER = f"{GUEST}/wrapper/start.py"
# A foreign target's system libraries. Both loaders search this folder, and each passes over the other's files.
FOREIGN_LIBRARIES = "/usr/lib64/tls"
CUDA_HOME = "/usr/cuda"
# The root's own programs, as those of Windows find them.
BRIDGES = f"{GUEST_PARENT}/bridges"
# A file with the further folders that hold DLLs.
DLL_FOLDERS = "/etc/dll-folders"

# The parts whose code may end up in a wheel, each named after its setting.
SYSTEM_PACKAGES, HEADER_PACKAGES = "system-packages", "header-packages"
BUILD_TOOLS, TEST_TOOLS = "build-tools", "test-tools"
# The programs that hooks install, for the tests. Nothing else finds the libraries in it.
TEST_PROGRAMS = "test-programs"
# Within each part: the list of its packages, and a folder with the licences of each.
INVENTORY = ".inventory"

# Read-only inputs.
FRONTEND = f"{PARTS}/frontend"
SOURCE = f"{PARTS}/source"
GIT_OBJECTS = f"{PARTS}/git-objects"
WHEELS = f"{PARTS}/wheels"
VENV_TEMPLATE = f"{PARTS}/venv-template"
EMULATION = f"{PARTS}/emulation"
CLOCK = f"{PARTS}/clock"
UNDATED = f"{PARTS}/undated"
READS = f"{PARTS}/reads"
ALLOCATOR = f"{PARTS}/allocator"
CRASHES = f"{PARTS}/crashes"
# What the build left, for a debugger or a later request: its copy of the project, and its `JOB`.
BUILT_PROJECT, BUILT_JOB = f"{PARTS}/built-project", f"{PARTS}/built-job"
# Every link searches it first: see `linkage`.
LINKAGE = f"{PARTS}/linkage"
STATELESS_CXX = f"{LINKAGE}/stateless/libstdc++.a"
# Where either is mounted, every program loads the library of this name.
PRELOADS = {EMULATION: "libtruewheel-emulate.so", CLOCK: "libtruewheel-clock.so"}
# For the tests of a wheel that was built from an sdist: the checkout that the sdist was made from.
CHECKOUT = f"{PARTS}/checkout"
# A file for each core of the run, to lock while using it.
CORES = f"{PARTS}/cores"
# Read-only for a build that runs no installer. Other builds, and the tests, copy `VENV_TEMPLATE` here.
VENV = f"{PARTS}/venv"

# Writable, and private to one job.
PROJECT = "/project"
JOB = "/job"
LOCAL = "/usr/local"
LOCAL_FOLDERS = tuple(f"{LOCAL}/{name}" for name in ("bin", "include", "lib", "lib64", "share"))
# A link to `CUDA_HOME`, since many builds look nowhere else.
USUAL_CUDA_HOME = f"{LOCAL}/cuda"
HOME = f"{JOB}/home"
COMPILER = f"{JOB}/compiler"
COMPILES = f"{JOB}/compiles"
COMPILE_LIST = f"{JOB}/compiles.json"
# It exists until the backend starts.
IN_HOOKS = f"{JOB}/in-hooks"
OWN_CORE = f"{JOB}/core"
# On the path of the build's Python, for its sitecustomize.
STARTUP = f"{JOB}/startup"
CMAKE_CROSS_FILE = f"{JOB}/cross.cmake"
MESON_CROSS_FILE = f"{JOB}/cross.meson"
TARGET_VENV = f"{JOB}/target-venv"
FUNCTION_NAMES = f"{JOB}/function-names"
DEBUG_SYMBOLS = f"{JOB}/debug-symbols"
# For each C++ runtime that a wheel was given, a link to what it was made from.
CXX_RUNTIMES = f"{JOB}/cxx-runtimes"
OBSERVATIONS = f"{JOB}/observations"
# What auditwheel would make of a wheel that it refuses, were any tag acceptable.
REJECTED_WHEEL = f"{JOB}/rejected"
METADATA_COPY = f"{JOB}/for-metadata"
AFTER_HOOKS = f"{JOB}/after-hooks"
RAW_WHEEL = f"{JOB}/raw"
FINAL_WHEEL = f"{JOB}/wheel"
SDIST = f"{JOB}/sdist"
TEST_FOLDER = f"{JOB}/test"
TEST_REPORTS = f"{JOB}/test-reports"
# Each process that is asked where it is adds its answer.
STACKS = f"{JOB}/stacks"
ARTIFACTS = f"{JOB}/artifacts.zip"
# The project's own path of each of the installed wheel's files that it holds.
ORIGINS = f"{JOB}/origins.json"
# For coverage: the compiler's notes in a build, and the counters in the tests, each below the path of its object.
COUNTERS = f"{JOB}/counters"
PYTHON_LINES = f"{JOB}/python-lines.json"

# The server that hands requests to the host. Its port lies above those that the kernel gives out.
RELAY_ADDRESS = ("127.0.0.1", 61777)
RELAY = f"http://{RELAY_ADDRESS[0]}:{RELAY_ADDRESS[1]}"
# The same server, for a client that takes it for one of the `download-hosts`.
DIRECT_ADDRESS = ("127.0.0.1", 61778)

# `/.cargo` leads here.
CARGO_SETTINGS = "/etc/cargo"

# Writable, and private to one call.
CALL = "/run/truewheel"
# The certificate that the proxy's own are signed with.
AUTHORITY = f"{CALL}/authority.pem"
# Writable, and shared by the jobs of one project.
COMPILER_CACHE = "/var/cache/compiler"
# The same for `truewheel test`: the tests' modules as pytest has rewritten them.
REWRITTEN = "/var/cache/rewritten"


def part(name: str) -> str:
    return f"{PARTS}/{name}"
