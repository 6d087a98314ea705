"""What a build can see and change, in each sandbox."""

import json
import os
import socket

import pytest

from support.marks import quick_in_docker

_SURVEY = """
    import json, os, socket

    def succeeds(action):
        try:
            action()
        except OSError:
            return False
        return True

    json.dump({{
        "reads the host's file": succeeds(lambda: open("{secret}")),
        "follows a link to it": succeeds(lambda: open("link")),
        "reaches the host's server": succeeds(lambda: socket.create_connection(("127.0.0.1", {port}), 5)),
        "writes": [
            folder for folder in ("/", "/usr/bin", "/opt/truewheel/gcc", "/opt/truewheel/venv", "/opt/truewheel/source")
            if succeeds(lambda: open(folder + "/written", "w"))
        ],
        "interfaces": [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e"))],
        "variables": dict(os.environ),
    }}, open("sample/survey.py", "w"))
"""


@quick_in_docker
def test_a_build_sees_no_file_variable_or_server_of_the_host(project, sandbox, tmp_path):
    (secret := tmp_path / "secret").write_text("of the host")
    (project.folder / "link").symlink_to(secret)
    project.settings(environment={"GIVEN": "yes", "COPIED": "$OF_THE_HOST"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.setup(before=_SURVEY.format(secret=secret, port=server.getsockname()[1]))
        built = project.build(sandbox=sandbox, env={"OF_THE_HOST": "leaked", "CFLAGS": "-Dleaked"})

    survey = json.loads(built.members["sample/survey.py"])
    variables = survey.pop("variables")
    assert survey == {
        "reads the host's file": False,
        "follows a link to it": False,
        "reaches the host's server": False,
        "writes": [],
        "interfaces": ["lo"],
    }
    assert (variables["GIVEN"], variables["COPIED"]) == ("yes", "")
    assert "leaked" not in str(variables)
    assert {path.stat().st_uid for path in project.out.rglob("*")} == {os.getuid()}


@pytest.mark.slow
def test_without_an_engine_auto_is_bubblewrap_and_docker_is_refused(project, both_sandboxes, tmp_path):
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert project.build(sandbox="auto").run["sandbox"] == "docker"
    assert project.build(sandbox="auto", env=no_engine).run["sandbox"] == "bwrap"
    assert "no Docker engine answers" in project.build(sandbox="docker", env=no_engine).refusal(3)


@pytest.mark.slow
def test_a_build_sees_nothing_of_the_store_but_its_own_compiler_cache(project, sandbox):
    project.pyproject["project"]["name"] = f"other-{os.urandom(4).hex()}"
    project.save()
    assert project.build(sandbox=sandbox, cache=True).wheel
    project.pyproject["project"]["name"] = f"sample-{os.urandom(4).hex()}"
    search = "find / -path /proc -prune -o -path /sys -prune -o \\( -name result -o -name 'other_*.whl' \\) -print"
    project.settings(before_build=f"({search}; find /var/cache/compiler -type f) > sample/found.py 2> /dev/null; true")
    assert project.build(sandbox=sandbox, cache=True).members["sample/found.py"] == b""


_ADD = "python -c \"import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'a').writestr('../../escaped', '')\""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"repair_wheel_command": f"cp {{wheel}} {{dest_dir}} && {_ADD} {{dest_dir}}/*.whl"},
            "'../../escaped' would land",
        ),
        ({"before_build": "ln -s SECRET /job/function-names"}, "function-names"),
        ({"test_command": "ln -s SECRET/report.jsonl /job/test-reports/1.jsonl"}, "left 1.jsonl as a link"),
        ({"test_command": "truncate -s 300M /job/test-reports/1.jsonl"}, "1.jsonl larger than 256 MiB"),
    ],
)
def test_what_comes_out_cannot_lead_the_host_anywhere(project, sandbox, tmp_path, settings, message):
    (secret := tmp_path / "secret").mkdir()
    event = {"kind": "failed", "conditions": 0, "time": 0} | dict.fromkeys(("name", "key", "case"), "of the host")
    (secret / "report.jsonl").write_text(json.dumps(event))
    project.settings(**{key: value.replace("SECRET", str(secret)) for key, value in settings.items()})
    assert message in project.build(sandbox=sandbox).refusal(1)
    assert "of the host" not in (project.out / ".reports/junit.xml").read_text()
    assert not list(tmp_path.rglob("escaped"))
