"""The tutorial, followed from its page."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import machine, manual


@pytest.mark.slow
def test_the_tutorial_leads_to_a_published_release_and_prints_what_it_shows(tmp_path):
    blocks = manual.blocks(manual.TUTORIAL)
    script = "".join(
        f"cat > {block.file} <<'END'\n{block.text}END\n" if block.file else block.text
        for block in blocks
        if block.language != "text"
    )
    script = re.sub(r"truewheel (build|ci run|lock|release)", rf"\g<0> --sandbox={machine.quickest_sandbox()}", script)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "GIT_CONFIG_GLOBAL": os.devnull}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Reader", f"GIT_{role}_EMAIL": "reader@example.org"}

    done = subprocess.run(
        ["bash", "-exc", script], cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )

    assert done.returncode == 0, done.stdout[-5000:]
    assert manual.lines_not_printed(blocks, done.stdout) == []
    project = tmp_path / "primes"
    assert json.loads((project / "dist/manifest.json").read_bytes())["findings"] == []
    assert len(list(project.glob("wheelhouse/avx2/primes-1.0.0+avx2-*.whl"))) == 1
    (released,) = project.glob("dist/*.whl")
    assert (project / "site/no-label/primes" / released.name).read_bytes() == released.read_bytes()
