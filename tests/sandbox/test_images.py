import pytest

from support import machine
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import build_wheels
from truewheel.sandbox import loading


@pytest.mark.slow
def test_an_engine_of_this_machine_is_sent_no_toolchain(project, monkeypatch):
    machine.require_sandbox("docker")
    sent, ensure_image = [], loading.ensure_image
    monkeypatch.setattr(loading, "ensure_image", lambda *args: (sent.extend(args[1].parts), ensure_image(*args)))
    options = Options(project.folder, sandbox="docker", cache=False)
    run = build_wheels(options, project.out, project.out / ".reports", Observer())
    assert (run.exit_status, run.sandbox, sent) == (0, "docker", [])
