import pytest

from support import engines
from support.roots import TinyRoots


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return TinyRoots(tmp_path_factory.mktemp("roots"))


@pytest.fixture(scope="module", params=engines.KINDS)
def _running_engine(request):
    with engines.running(request.param) as engine:
        yield engine


@pytest.fixture
def private_engine(_running_engine, monkeypatch):
    """Each kind in turn, as the one that DOCKER_HOST names."""
    monkeypatch.setenv("DOCKER_HOST", _running_engine.variables["DOCKER_HOST"])
    yield _running_engine
    with _running_engine.api() as api:
        assert not api.containers(all=True)
        assert not api.volumes()["Volumes"]
