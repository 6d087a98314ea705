"""Where things are in every sandbox. Paths end up in binaries, so they never vary."""

PARTS = "/opt/truewheel"
GUEST_PARENT = "/usr/lib/truewheel"
# Holds libstdc++.a alone and is searched first, so that even an explicit -lstdc++ links statically.
STATIC_LIBRARIES = "/usr/lib/truewheel/static"
REAL_STRIP = "/usr/lib/truewheel/strip"

# Read-only inputs.
FRONTEND = f"{PARTS}/frontend"
SOURCE = f"{PARTS}/source"
GIT_OBJECTS = f"{PARTS}/git-objects"
WHEELS = f"{PARTS}/wheels"
VENV_TEMPLATE = f"{PARTS}/venv-template"
# Read-only for a build; the tests get a copy of their own.
VENV = f"{PARTS}/venv"

# Writable, and private to one job.
PROJECT = "/project"
JOB = "/job"
LOCAL = "/usr/local"
HOME = f"{JOB}/home"
COMPILER = f"{JOB}/compiler"
COMPILES = f"{JOB}/compiles"
AFTER_HOOKS = f"{JOB}/after-hooks"
RAW_WHEEL = f"{JOB}/raw"
FINAL_WHEEL = f"{JOB}/wheel"
TEST_FOLDER = f"{JOB}/test"
TEST_REPORTS = f"{JOB}/test-reports"

# Writable, and private to one call.
CALL = "/run/truewheel"
# Writable, and shared by the jobs of one project.
COMPILER_CACHE = "/var/cache/ccache"


def part(name: str) -> str:
    return f"{PARTS}/{name}"
