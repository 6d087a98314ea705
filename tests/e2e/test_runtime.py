"""tapegrad as truewheel builds it: its gradient matrix, its manual, its plugins, and old processors."""

import io
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from support import machine
from support.command import TOP, truewheel

# Compiling tapegrad takes minutes.
pytestmark = pytest.mark.slow

_RUNTIME = TOP / "src/runtime"
_SCRIPTS = TOP / "tests/runtime"
_PAGES = [
    _RUNTIME / "README.md",
    *(page for page in sorted(TOP.glob("docs/tapegrad/*.md")) if "```python" in page.read_text()),
]
# In order of age, with whether each can run the avx2 wheel. Without XSAVE, no system could keep the wide registers.
_CPUS = {"Opteron_G1": False, "Nehalem": False, "SandyBridge": False, "Haswell": True, "Haswell,-xsave": False}
# Recent versions of NumPy do not run on the oldest of them, so this makes its arrays without it.
_PROGRAM = """
import tapegrad as tg
x = tg.broadcast_to(0.25, (40, 40))
print(round(tg.function(lambda x: tg.mean(tg.log(tg.exp(x @ x))), engine="fused")(x).item(), 6))
"""


def _build(out, *flags, source=_RUNTIME, env=None):
    built = truewheel("build", source, "--out", out, "--sandbox", machine.quickest_sandbox(), *flags, out=out, env=env)
    zipfile.ZipFile(built.wheel).extractall(out / "installed")
    return built


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    return _build(tmp_path_factory.mktemp("portable"))


@pytest.fixture(scope="module")
def avx2(tmp_path_factory):
    return _build(tmp_path_factory.mktemp("avx2"), "--config", "avx2", "--no-test")


def _python(built, *args, under=()):
    env = os.environ | {"PYTHONPATH": str(built.out / "installed")}
    return subprocess.run([*under, sys.executable, *args], env=env, cwd=built.out, capture_output=True, text=True)


def test_the_whole_matrix_passes_with_warnings_as_errors(portable):
    tests = portable.job["checks"][0]["tests"]
    assert set(tests) == {"glibc", "passed"}
    assert tests["passed"] > 5000
    assert portable.job["settings"]["config-settings"]["cmake.define.TAPEGRAD_WARNINGS_AS_ERRORS"] == "ON"


def test_a_sample_of_the_matrix_passes_on_aarch64_with_neon(tmp_path):
    # Under the emulator, each worker of xdist would spend most of a minute on collecting the tests.
    (config := tmp_path / "sample.toml").write_text(
        """
        test-command = "pytest --pyargs tapegrad.tests"
        test-environment = { TAPEGRAD_TEST_SAMPLE = 100 }
        after-test = '''python -c 'import tapegrad; assert tapegrad.build_info()["instruction_set"] == "neon"' '''
        """
    )
    built = _build(tmp_path / "out", "--config", f"cross-compile,{config}")
    assert built.job["checks"][0]["tests"]["passed"] == 100


def _example(built, name):
    """What the example prints, as pairs of a label and the number after it."""
    done = _python(built, _RUNTIME / "examples" / name)
    assert (done.returncode, done.stderr) == (0, "")
    return [(label, float(number)) for label, number in re.findall(r"(?m)^(.+): (\S+)", done.stdout)]


@pytest.mark.parametrize("name", ["spirals.py", "convolutional_network.py"])
def test_a_classifier_reaches_its_stated_accuracy(name, portable):
    example = _RUNTIME / "examples" / name
    stated = int(re.search(r"(\d+)% accuracy", example.read_text())[1]) / 100
    assert dict(_example(portable, name))["accuracy"] >= stated


def test_each_method_of_scipy_that_takes_a_gradient_finds_the_minimum(portable):
    distances = _example(portable, "scipy_minimize.py")
    first_order = {"CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP"}
    second_order = {"Newton-CG", "dogleg", "trust-ncg", "trust-krylov", "trust-exact", "trust-constr"}
    assert set(dict(distances)) == first_order | second_order
    assert [each for each in distances if not each[1] < 1e-3] == []


def test_the_gaussian_process_finds_the_noise_and_the_function(portable):
    (_, noise), (_, error) = _example(portable, "gaussian_process.py")
    assert noise == pytest.approx(0.1, abs=0.015)
    assert error < 0.1


def test_the_manual_names_every_function(portable):
    names = _python(portable, "-c", "import tapegrad as tg; print(*tg.__all__, *tg.linalg.__all__)").stdout.split()
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in TOP.glob("docs/tapegrad/*.md"))))
    assert len(names) > 200
    assert [name for name in names if name.islower() and name not in words] == []


@pytest.mark.parametrize("page", _PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, portable):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    done = _python(portable, "-c", "\n".join(blocks))
    assert (done.returncode, done.stderr) == (0, "")


def test_the_wheel_is_small_and_exports_only_the_api_and_its_entry_point(portable):
    header = portable.members["tapegrad/include/tapegrad.h"].decode()
    declared = set(re.findall(r"(?m)^TG_EXPORT .*?(tg_\w+)\(", header)) - {"tg_plugin_init"}
    symbols = ELFFile(io.BytesIO(portable.binary)).get_section_by_name(".dynsym").iter_symbols()
    assert {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"} == {"PyInit__core", *declared}
    assert portable.wheel.stat().st_size < 3_000_000


def _compile(source, include, library):
    if not (compiler := shutil.which("cc")):
        machine.lacks("there is no C compiler")
    strict = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"]
    subprocess.run([compiler, *strict, "-shared", "-fPIC", f"-I{include}", source, "-o", library], check=True)
    return library


@pytest.mark.parametrize("header", ["first", "current"])
def test_a_c99_plugin_that_calls_the_whole_first_api_works(header, portable, tmp_path):
    # The first is never edited: plugins that were compiled against it must keep working.
    include = _SCRIPTS / "abi1" if header == "first" else portable.out / "installed/tapegrad/include"
    first_api = re.findall(r"(?m)^TG_EXPORT .*?(tg_\w+\()", (_SCRIPTS / "abi1/tapegrad.h").read_text())
    assert [name for name in first_api if name not in (_SCRIPTS / "probe.c").read_text()] == []
    done = _python(portable, _SCRIPTS / "use_probe.py", _compile(_SCRIPTS / "probe.c", include, tmp_path / "probe.so"))
    assert (done.stdout, done.stderr) == ("ok\n", "")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("int unrelated;", "is not a plugin: it does not export tg_plugin_init"),
        ("void tg_later(void); void tg_plugin_init(tg_status* s) { (void)s; tg_later(); }", "symbol: tg_later"),
        ('void tg_plugin_init(tg_status* s) { tg_status_set(s, TG_VALUE_ERROR, "no licence"); }', "bad.so: no licence"),
    ],
)
def test_a_bad_plugin_is_refused(code, message, portable, tmp_path):
    (source := tmp_path / "bad.c").write_text(f"#include <tapegrad.h>\n{code}\n")
    library = _compile(source, _SCRIPTS / "abi1", tmp_path / "bad.so")
    done = _python(portable, "-c", f"import tapegrad; tapegrad.load_plugin({str(library)!r})")
    assert done.returncode == 1
    assert re.search(f"ValueError: .*{message}", done.stderr), done.stderr


def test_the_plugin_in_the_manual_works(portable, tmp_path):
    (source := tmp_path / "square.c").write_text(
        re.search(r"(?s)```c\n(.*?)```", (TOP / "docs/tapegrad/c-api.md").read_text())[1]
    )
    library = _compile(
        source,
        _python(portable, "-c", "import tapegrad; print(tapegrad.get_include())").stdout.strip(),
        tmp_path / "square.so",
    )
    load = f"import tapegrad as tg; tg.load_plugin({str(library)!r})"
    done = _python(portable, "-c", f"{load}; print(tg.grad(lambda x: tg.apply_op('square', x))(3.0).item())")
    assert (done.stdout, done.stderr) == ("6.0\n", "")


_COPY_PLUGIN = """
#include <string.h>
#include <tapegrad.h>
static void shape(tg_call* c, tg_status* s) { tg_call_set_spec_like(c, 0, tg_call_input(c, 0, s), s); }
static void kernel(tg_call* c, tg_status* s) {
  const tg_tensor* x = tg_call_input(c, 0, s);
  if (tg_tensor_dtype(x) != TG_COMPLEX128) tg_status_set(s, TG_VALUE_ERROR, "unexpected dtype");
  else memcpy(tg_call_output_data(c, 0, s), tg_tensor_data(x, s), 16 * tg_tensor_size(x));
}
void tg_plugin_init(tg_status* s) {
  const char* const inputs[] = {"x"};
  tg_op_def op = {.struct_size = sizeof op, .name = "unaware", .input_names = inputs, .num_inputs = 1,
                  .num_outputs = 1, .shape = shape, .kernel = kernel};
  tg_register_op(&op, s);
  op.name = "aware";
  op.flags = TG_OP_COMPLEX;
  tg_register_op(&op, s);
}
"""


def test_a_plugin_gets_complex_inputs_only_if_it_asks(portable, tmp_path):
    (source := tmp_path / "copy.c").write_text(_COPY_PLUGIN)
    library = _compile(source, portable.out / "installed/tapegrad/include", tmp_path / "copy.so")
    calls = "print(tg.apply_op('aware', 1 + 2j).item()); tg.apply_op('unaware', 1j)"
    done = _python(portable, "-c", f"import tapegrad as tg; tg.load_plugin({str(library)!r}); {calls}")
    assert done.stdout == "(1+2j)\n"
    assert "TypeError: unaware: needs real numbers, not complex128" in done.stderr


def test_the_example_plugin_passes_the_checker_from_a_wheel_of_its_own(portable, tmp_path):
    built = _build(tmp_path, source=_RUNTIME / "examples/plugin", env={"UV_FIND_LINKS": portable.out})
    assert built.job["checks"][0]["tests"]["passed"] == 27
    assert [name for name in built.members if name.endswith(".so")] == ["tapegrad_softplus/libsoftplus.so"]


def test_the_free_threaded_wheel_keeps_the_gil_off_under_stress(tmp_path):
    (config := tmp_path / "stress.toml").write_text(
        """
        test-command = "pytest --pyargs tapegrad.tests.test_stress tapegrad.tests.test_threads"
        after-test = '''python -c 'import sys, tapegrad; assert not sys._is_gil_enabled()' '''
        """
    )
    built = _build(tmp_path / "out", "--python", "3.14t", "--config", config)
    assert "cp314t" in built.wheel.name
    assert built.job["checks"][0]["tests"]["passed"] > 15


def test_training_on_two_dask_workers_equals_training_here(portable):
    done = _python(portable, _RUNTIME / "examples/dask_training.py")
    assert done.returncode == 0, done.stderr
    workers, from_truth, from_local = (float(line.split(": ")[1]) for line in done.stdout.splitlines())
    assert (workers, from_truth < 1e-6, from_local < 1e-12) == (2, True, True)


@pytest.mark.parametrize("script", ["use_other_libraries.py", "large_file.py"])
def test_files_and_pickles_work_with_other_libraries(script, portable):
    done = _python(portable, _SCRIPTS / script)
    assert (done.stdout, done.stderr) == ("ok\n", "")


def test_truewheel_summarises_a_profile(portable, tmp_path):
    trace = tmp_path / "trace.json.gz"
    program = f"import tapegrad as tg\nwith tg.profile({str(trace)!r}): tg.exp(tg.exp(tg.broadcast_to(1.0, (99, 99))))"
    assert _python(portable, "-c", program).returncode == 0
    shown = truewheel("profile", trace).output
    for category in ("kernel", "op"):
        table = shown.partition(f"Slowest {category}")[2].partition("\n\n")[0]
        assert re.search(r"(?m)^exp +2 +[\d.]+ [µm]?s +[\d.]+ [µm]?s$", table), shown


def test_a_product_has_the_same_bits_with_and_without_avx512(avx2):
    if not (qemu := shutil.which("qemu-x86_64")):
        machine.lacks("qemu-x86_64 is not installed (Debian: qemu-user)")
    program = "import tapegrad as tg; x = 1 / tg.arange(1.0, 28001).reshape(70, 400); print((x @ x.T).tolist())"
    here, emulated = (_python(avx2, "-c", program, under=under) for under in ([], [qemu, "-cpu", "Haswell"]))
    assert here.stdout.startswith("[[1.64"), here.stderr
    assert emulated.stdout == here.stdout


@pytest.mark.parametrize("cpu", _CPUS)
@pytest.mark.parametrize("wheel", ["portable", "avx2"])
def test_a_wheel_runs_or_says_what_the_cpu_lacks(wheel, cpu, request):
    if not (qemu := shutil.which("qemu-x86_64")):
        machine.lacks("qemu-x86_64 is not installed (Debian: qemu-user)")
    done = _python(request.getfixturevalue(wheel), "-c", _PROGRAM, under=[qemu, "-cpu", cpu])
    if wheel == "portable" or _CPUS[cpu]:
        assert (done.returncode, done.stdout) == (0, "2.5\n"), done.stderr
    else:
        assert done.returncode == 1
        assert "ImportError: this build of tapegrad (avx2" in done.stderr
        assert "install the portable wheel" in done.stderr
