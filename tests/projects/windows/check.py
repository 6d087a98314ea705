import subprocess
import sys

import sample


def test_the_code_agrees_with_msvc():
    assert sample.answer() == (884, "1.414", "1.41421 2.5 0 thrown", "a\\b", 7, 3, 256, 255)


def test_the_wheel_is_imported_and_not_the_source():
    assert "site-packages" in sample.__file__


def test_the_standard_library_is_whole(tmp_path):
    (tmp_path / "\u00e9\u4e2d").write_text("import bz2, ctypes, lzma, sqlite3, ssl, zlib")
    subprocess.run([sys.executable, next(tmp_path.iterdir())], check=True)


def test_an_inner_run_does_not_count(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_fails(): assert False")
    assert subprocess.run("pytest -q", shell=True, cwd=tmp_path).returncode == 1
