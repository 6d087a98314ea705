"""Finding, in all that a failed step printed, the lines that matter and the setting that would help."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from truewheel.errors import MAKE_ROOM, JobError, MachineError, TruewheelError
from truewheel.guest.protocol import STUCK, Compile
from truewheel.languages.advice import compiler_advice
from truewheel.languages.compilers import ECHO
from truewheel.plan.hooks import IN_A_CHECKOUT
from truewheel.plan.jobs import Job
from truewheel.reports.missing import package_advice
from truewheel.results import Failure, PythonResult
from truewheel.settings.model import attribute
from truewheel.source.snapshot import NOT_CHECKED_OUT, Snapshot
from truewheel.text import clean, first_of

_MOST_LINES = 20
_LONGEST_LINE = 400
_LEAST_FREE = 1 << 20
_DEBUG_HINT = "to stop there in gdb, add --debugger to `truewheel test`"
_SDIST_KEYS = {
    "flit_core": "'include' in [tool.flit.sdist]",
    "hatchling": "'include' in [tool.hatch.build.targets.sdist]",
    "maturin": "'include' in [tool.maturin]",
    "pdm": "'source-includes' in [tool.pdm.build]",
    "poetry": "'include' in [tool.poetry]",
    "scikit_build_core": "'sdist.include' in [tool.scikit-build]",
}
_NO_MEMORY = re.compile(
    r"killed by signal 9|Killed signal terminated|\d Killed |exited with status 137|\bMemoryError\b|std::bad_alloc"
    r"|out of memory allocating|virtual memory exhausted|Cannot allocate memory"
)
_COMPILER_ERROR = re.compile(
    r"\b(fatal )?error(\[E\d+\])?: |\bError: |: error |undefined reference|cannot find|multiple definition"
)
_COMPILER_CONTEXT = re.compile(r"In file included from|\s+from \S+:\d+|\S+: In |\S+: At |\s+inlined from")
# Where a tool's own account of the cause begins, the most telling first.
_CAUSES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^Error compiling Cython file:",
        r"^CMake Error\b",
        r"^\S*meson\.build:\d+:\d+: ERROR",
        r"^\S+:\d+(:\d+)?: (fatal )?error: ",
        r"^error(\[E\d+\])?: (?!command |subprocess-exited)",
        r"^auditwheel: error: ",
    )
]
_NO_NETWORK = re.compile(
    r"URLError|ConnectionError|ConnectError|Connection refused|Network is unreachable|name resolution"
    r"|Name or service not known|(Could not|Couldn't) resolve (host|proxy)|\b(curl|wget): command not found"
    r"|Each download failed|Failed to clone repository|Not downloaded by truewheel|returned error: 502",
    re.IGNORECASE,
)
# How requests and urllib3 name a host that they cannot reach. The test command has no proxy to tell of it.
_POOL = re.compile(r"ConnectionPool\(host='([\w.-]+)'")
_MISSING_FILE = re.compile(r"([\w./+-]+)'?: No such file or directory|No such file or directory: '([^']+)'")
_COMMAND_STEPS = {"repair": "repair-wheel-command", "test": "test-command"} | {
    key: key for key in ("before-all", "before-build", "before-test", "after-test")
}


def full_disk(error: TruewheelError, step: str, output: str, store: Path) -> MachineError | None:
    """Programs say so in many ways, or not at all. A test may say so on purpose."""
    said = step != "test" and re.search("No space left on device|Disk quota exceeded", output)
    if isinstance(error, JobError) and (said or shutil.disk_usage(store).free < _LEAST_FREE):
        return MachineError(f"the disk that holds the store, {store}, is full: No space left on device", hint=MAKE_ROOM)
    return None


def diagnose(
    error: TruewheelError,
    step: str,
    output: str,
    compiles: Sequence[Compile],
    job: Job,
    snapshot: Snapshot,
    tests: PythonResult | None = None,
) -> Failure:
    """`tests` is the latest run of them."""
    failure = Failure.of(error, step)
    stuck = "".join(clean(output).partition(STUCK)[1:]) if "timeout" in error.message else ""
    # The native stack follows them in the log.
    python = first_of(stuck.partition("\nNative stack")[0].strip().splitlines(), 2 * _MOST_LINES)
    if stacks := "\n".join([*python, tests.stack if tests and not tests.ok else ""]).strip():
        return replace(failure, excerpt="\n".join([stacks, *_failed_tests(tests)]), hint=error.hint or _DEBUG_HINT)
    if not isinstance(error, JobError):
        return failure
    if error.excerpt:
        return replace(failure, hint=_with_submodules(error.hint, error.excerpt, snapshot))
    output = clean(output)
    if step == "audit":
        lines = _compiler_lines(compiles)
    elif step in ("build", "before-all", "before-build"):
        lines = _build_lines(output, compiles)
    elif step == "load":
        lines = _sanitizer_lines(output)
    else:
        lines = _sanitizer_lines(output) or _test_lines(output, tests) or _cause_lines(output) or _last_lines(output)
    excerpt = "\n".join(line[:_LONGEST_LINE] for line in lines[:_MOST_LINES])
    if not error.hint and _NO_MEMORY.search(f"{error.message}\n{excerpt}"):
        return replace(failure, excerpt=excerpt, hint="it seems to have run out of memory; try fewer --jobs")
    # The audit knows that a module was lost, and not why.
    hint = package_advice(excerpt, "", job, in_tests=False) if step == "audit" else ""
    hint = hint or error.hint or _hint(step, output, excerpt, job, snapshot)
    if guess := error.guess:
        is_likely = not hint or (not error.hint and _NO_NETWORK.search(output))
        hint = guess if is_likely else f"{hint}. If that is not the cause: {guess}"
    return replace(failure, excerpt=excerpt, hint=_with_submodules(hint, f"{error.message}\n{excerpt}", snapshot))


def _with_submodules(hint: str, said: str, snapshot: Snapshot) -> str:
    """A missing one is the likeliest cause of any failure, although few tools name its folder."""
    if not (missing := [path for path, reason in snapshot.left_out.items() if reason == NOT_CHECKED_OUT]):
        return hint
    named = [path for path in missing if re.search(rf"\b{re.escape(PurePosixPath(path).name)}\b", said)]
    names = ", ".join(named or missing)
    cause = f"the submodule {names} is not checked out; run: git submodule update --init --recursive"
    return cause if named or not hint else f"{cause}. If that is not the cause: {hint}"


def _build_lines(output: str, compiles: Sequence[Compile]) -> list[str]:
    compiler = _compiler_lines(compiles)
    if not compiler:
        return _cause_lines(output) or _last_lines(output)
    # The backend may have survived that error, and stopped for another reason.
    last = _last_lines(output)[-1:]
    is_echo = re.search(rf"{ECHO}|ninja|make|build (failed|stopped)|exit (status|code)", "".join(last), re.I)
    return compiler if is_echo else [*compiler[: _MOST_LINES - 2], "...", *last]


def _compiler_lines(compiles: Sequence[Compile]) -> list[str]:
    """The first error of the failure that ended the build. Earlier failures were survived, and probes are meant to."""
    failures = [call for call in compiles if call.failed and not call.probe]
    if not failures:
        return []
    last_start = max(call.start for call in failures)
    fatal = min((call for call in failures if call.end >= last_start), key=lambda call: (not call.modules, call.end))
    lines = clean(fatal.messages).splitlines()
    first = next((number for number, line in enumerate(lines) if _COMPILER_ERROR.search(line)), 0)
    start = first
    while start > max(first - 4, 0) and _COMPILER_CONTEXT.match(lines[start - 1]):
        start -= 1
    # Compilers indent the source that they quote.
    end = next((number for number in range(first + 1, len(lines)) if not lines[number].startswith(" ")), len(lines))
    return lines[start:end]


def _cause_lines(output: str) -> list[str]:
    for pattern in _CAUSES:
        if match := pattern.search(output):
            lines = output[match.start() :].splitlines()[:_MOST_LINES]
            ends = (n for n, line in enumerate(lines) if n and re.match(r"Traceback|-- Configuring|\*\*\* |\$ ", line))
            return [line for line in lines[: next(ends, None)] if line.strip()]
    return []


def _last_lines(output: str) -> list[str]:
    """Of a traceback, the project's own frames and the exception; of anything else, the end."""
    before, traceback, rest = output.rpartition("Traceback (most recent call last):\n")
    lines = [line for line in rest.splitlines() if line.strip()]
    if not traceback:
        return lines[-10:]
    end = next((number for number, line in enumerate(lines) if not line.startswith(" ")), len(lines))
    frames = [
        line for line in lines[:end] if re.match(r'\s*File "(?!/opt/truewheel|/usr/lib|/job/startup|<frozen)', line)
    ]
    of_program = before.splitlines()[-3:] if "CalledProcessError" in rest else []
    return [*of_program, *frames[-3:], *lines[end:][-8:]]


def _sanitizer_lines(output: str) -> list[str]:
    """The first report's title, and the top of its stack."""
    report = re.search(r"(ERROR: \w+Sanitizer|\S+:\d+:\d+: runtime error: ).*\n(.*\S.*\n){0,5}", output)
    return report[0].splitlines() if report else []


def _failed_tests(tests: PythonResult | None) -> list[str]:
    """As they were recorded, since pytest cuts its own lines to the width of a terminal."""
    cases = [it for it in tests.cases if it.outcome == "failed"] if tests and not tests.ok else []
    lines = (clean(f"FAILED {it.title} - {it.message}").partition("\n")[0].removesuffix(" - ") for it in cases)
    return first_of([line[:_LONGEST_LINE] for line in lines], 10)


def _test_lines(output: str, tests: PythonResult | None) -> list[str]:
    """The names of the tests that failed, and why the first did."""
    named = re.findall(r"^(?:FAILED|ERROR) \S*(?:::|\.py).*|^(?:FAIL|ERROR): \w+ \(.*", output, re.MULTILINE)
    if not (failed := _failed_tests(tests) or first_of(named, 10)):
        return []
    reason = re.search(r"(^>.*\n(?:.*\n){0,3}?)?(^E .*\n)+|^\w[\w.]*(Error|Exception)\b.*", output, re.MULTILINE)
    return [*(reason[0].splitlines()[:8] if reason else []), *failed]


def _hint(step: str, output: str, excerpt: str, job: Job, snapshot: Snapshot) -> str:
    in_tests = "test" in step or step == "nox"
    command = getattr(job.settings, attribute(_COMMAND_STEPS[step])) if step in _COMMAND_STEPS else ""
    if "No matching distribution found" in output:
        return "pip sees only your own indexes, and of a package that is pinned only the pins; --refresh drops those"
    if _NO_NETWORK.search(excerpt if in_tests else output):
        hosts = sorted(set(_POOL.findall(output)) - {"localhost", "127.0.0.1"})
        line = f"; to have their files fetched and pinned, add download-hosts = {json.dumps(hosts)}" if hosts else ""
        who = "tests run" if in_tests else "builds run offline,"
        return f"{who} with no network, and download only from the hosts in 'download-hosts'{line}"
    if not in_tests and (lacking := _only_in_checkout(excerpt, snapshot)):
        return f"{lacking} is in the checkout but missing from the sdist; {how_to_ship(job.backend, [lacking])}"
    if snapshot.checkout and "not a git repository" in output:
        return "a release builds its wheels from the sdist, which has no .git; run git only where that exists"
    libraries = [
        f"lib{name}{suffix}" for name in re.findall(r"cannot find -l([\w+.-]+)", excerpt) for suffix in (".so", ".a")
    ]
    for missing_file in (*(match[1] or match[2] for match in _MISSING_FILE.finditer(excerpt)), *libraries):
        if left_out := _left_out(missing_file, snapshot):
            return (
                f"{left_out} was left out of the copy ({snapshot.left_out[left_out]}); 'include-ignored' brings it in"
            )
    if re.search(r"python3\.\d+t?: command not found|/opt/python/\S+: No such file", output) and command:
        return f"the only Python is the job's `python`; override '{_COMMAND_STEPS[step]}' in [tool.truewheel]"
    if command and (lacking := _not_in_sdist(excerpt, command, job, snapshot)):
        return f"the sdist lacks {lacking}: {IN_A_CHECKOUT}, or replace '{_COMMAND_STEPS[step]}' in a file for --config"
    # A test may print anything.
    rest = "" if in_tests else output[max(output.find(excerpt.partition("\n")[0]), 0) :]
    if excerpt and (advice := package_advice(excerpt, rest, job, in_tests=in_tests)):
        return advice
    if not in_tests and (advice := compiler_advice(excerpt, job)):
        return advice
    if indirect := re.search(r"Package '(\S+)', required by '(\S+)', not found", output):
        return f"{indirect[2]} needs the headers of {indirect[1]} too; add its package to 'system-packages'"
    if newer := re.search(r"rustc (\d+\.\d+)\S* is not supported by(?s:.*?)requires rustc ([\d.]+)", excerpt):
        return f'set languages = ["rust={newer[2]}"]. If conda-forge lacks that, "rust={newer[1]}" skips this check'
    if "cannot find -lpython" in excerpt:
        return 'a module must not link libpython; set drop-flags = ["-lpython3*"]'
    if of_platform := job.target.explain(excerpt):
        return of_platform
    if missing := re.search(r"([\w.+-]+): command not found|(?:directory|found): '([\w+-]+)'$", excerpt, re.MULTILINE):
        setting = "'test-requires' or 'test-tools'" if in_tests else "'build-requires' or 'build-tools'"
        return f"the sandbox has no {missing[1] or missing[2]}; name its package in {setting}"
    if re.search(
        r"\.h(pp)?: No such file|cannot find -l|Could NOT find|ependency .* not found|pkg-config search", excerpt
    ):
        return "builds see no file of the host. If it is a library's, name its conda-forge package in 'system-packages'"
    if job.machines.is_emulated and (
        flag := re.search(r"unrecognized command-line option '(-m\S+)'|value 'native'", excerpt)
    ):
        name = flag[1] or "-march=native"
        return f'{name} is not for {job.target.arch.name}; set drop-flags = ["{name}"]'
    if "Read-only file system" in excerpt:
        return "a build may write only to the project, /usr/local, /tmp and its home"
    if in_tests and re.search(r"no tests ran|Ran 0 tests|file or directory not found|can't open file", output):
        return "tests run in an empty folder: reach them as {project}/tests, or name them in 'test-sources'"
    return ""


def how_to_ship(backend: str, names: Sequence[str]) -> str:
    """What puts those files of the package in its sdist. The name of a folder ends in a slash."""
    if backend.startswith("setuptools"):
        lines = (f"`graft {it[:-1]}`" if it.endswith("/") else f"`include {it}`" for it in names)
        return f"add {' and '.join(lines)} to MANIFEST.in"
    key = _SDIST_KEYS.get(backend.partition(".")[0])
    return f"add {json.dumps(list(names))} to {key}" if key else "tell the backend to include that"


def _left_out(missing: str, snapshot: Snapshot) -> str:
    names = PurePosixPath(missing).parts
    return next((path for path in snapshot.left_out if PurePosixPath(path).name in names), "")


def _not_in_sdist(excerpt: str, command: str, job: Job, snapshot: Snapshot) -> str:
    """A file that a setting names, which `Hooks.check_scripts` could not be sure of."""
    if snapshot.checkout or not (snapshot.folder / "PKG-INFO").is_file():
        return ""
    said = [match[1] or match[2] for match in _MISSING_FILE.finditer(excerpt)]
    said += re.findall(r"(?:can't open file '|file or directory not found: )([\w./+-]+)", excerpt)
    names = (name.removeprefix(f"{job.project_path}/") for name in said)
    is_named = (name for name in names if name in command and re.search(r"\A[^/].*/|\.(sh|py)\Z|\Atests?\Z", name))
    return next((name for name in is_named if not (snapshot.folder / name).exists()), "")


def _only_in_checkout(excerpt: str, snapshot: Snapshot) -> str:
    if not snapshot.checkout:
        return ""
    top, words = snapshot.checkout.folder, {word.rstrip(".") for word in re.findall(r"[\w.+-]+", excerpt)}
    named = (path.relative_to(top) for path in sorted(top.rglob("*.*")) if path.name in words)
    return next((str(path) for path in named if not (snapshot.folder / path).exists()), "")
