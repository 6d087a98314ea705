import docker
import pytest

from support import machine
from support.command import OTHER_PYTHON, PYTHON
from truewheel.fetch.prefixes import prefix_name
from truewheel.locks import toolchains
from truewheel.sandbox.image import LAYERS_LABEL


@pytest.mark.slow
def test_images_are_made_of_locked_parts_and_share_their_layers(project):
    machine.require_sandbox("docker")
    built = project.build("--python", f"{PYTHON},{OTHER_PYTHON}", sandbox="docker")
    assert built.status == 0, built.output

    def layers(python):
        names = [prefix_name(toolchains.read_lock(name)) for name in ("gcc", f"python-{python}")]
        for image in docker.from_env().images.list(filters={"label": LAYERS_LABEL}):
            ids = dict(zip(image.labels[LAYERS_LABEL].split(), image.attrs["RootFS"]["Layers"], strict=True))
            if set(names) <= set(ids):
                return [ids[name] for name in names]
        return None

    (compiler, python), (other_compiler, other_python) = layers(PYTHON), layers(OTHER_PYTHON)
    assert compiler == other_compiler
    assert python != other_python
