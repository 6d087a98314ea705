"""A passed variable in real sandboxes."""

import pytest

from support import machine
from support.command import truewheel

_VALUE = "MADE_UP 'a' \"$(echo b)\" \\ $HOME é\n"
_ENV = {"API_TOKEN": _VALUE, "TZ": "Mars", "OTHER": "1"}


@pytest.mark.slow
@pytest.mark.parametrize(("sandbox", "driver"), [("bwrap", "truewheel"), ("docker", "cibuildwheel")])
def test_each_step_gets_the_very_value_and_no_record_holds_it(project, sandbox, driver):
    machine.require_sandbox(sandbox)
    project.write(
        "check.py",
        f"""
        import os
        value = bytes.fromhex("{_VALUE.encode().hex()}").decode()
        assert [os.environ.get(it) for it in ("API_TOKEN", "TZ", "OTHER", "UNSET")] == [value, "Mars", None, None]
        assert os.environ["DERIVED"] == "on Mars"
        print(os.environ, value)
        """,
    )
    project.setup(before="exec(open('check.py').read())")
    check = "env && python {project}/check.py"
    project.settings("cibuildwheel", environment_pass=["API_TOKEN", "TZ", "UNSET"], environment={"DERIVED": "on $TZ"})
    project.settings(before_build=check, test_command=check)
    built = project.build("--driver", driver, sandbox=sandbox, env=_ENV)
    assert built.status == 0, built.output
    assert "API_TOKEN=***" in built.log
    assert [it for it in project.out.rglob("*") if it.is_file() and b"MADE_UP" in it.read_bytes()] == []
    if driver == "truewheel":
        shell = truewheel("shell", project.folder, "--sandbox", sandbox, "--", "python", "check.py", env=_ENV)
        assert shell.status == 0, shell.output
