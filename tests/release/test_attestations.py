"""Trusted publishing and attestations, with the real signing code and every service on loopback."""

import base64
import json
import os
import re
import shutil
import zipfile
from types import SimpleNamespace

import pytest
import requests
from pypi_attestations import Attestation, AttestationType, Distribution, Provenance
from sigstore.dsse import DigestSet, StatementBuilder, Subject
from sigstore.models import ClientTrustConfig
from sigstore.oidc import IdentityToken
from sigstore.sign import SigningContext
from twine import utils

from support.fakes import FakeProject
from support.servers import serving
from support.sigstore import GITHUB, Refusal, Sigstore
from support.warehouse import API_TOKEN, warehouse
from truewheel.errors import JobError, SettingsError
from truewheel.files import sha256_of
from truewheel.release import attesting, identity, repository
from truewheel.release.publish import Shipment

_PUBLISH, _SLSA = AttestationType.PYPI_PUBLISH_V1.value, AttestationType.SLSA_PROVENANCE_V1.value
_SDIST = "sample-2.0.tar.gz"
_TOKEN = {"TWINE_USERNAME": "__token__", "TWINE_PASSWORD": API_TOKEN}


@pytest.fixture(scope="module")
def _released(tmp_path_factory):
    top = tmp_path_factory.mktemp("attested")
    (project := FakeProject(top / "sample", top / "dist")).make_releasable()
    made = project.release(env={"TRUEWHEEL_CACHE": top / "store"})
    assert made.status == 0, made.output
    return project


@pytest.fixture
def dist(_released, tmp_path):
    return shutil.copytree(_released.out, tmp_path / "dist")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """It stands where TestPyPI would, and its Sigstore where the public one would."""
    for name in [it for it in os.environ if re.match("TWINE_|GITHUB_|GITLAB_|ACTIONS_|CIRCLECI|BUILDKITE", it)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    with warehouse(tmp_path) as server:
        monkeypatch.setattr(utils, "TEST_REPOSITORY", server.upload_url)
        monkeypatch.setattr(repository, "_PYPI_INDEXES", {server.upload_url: f"{server.url}/"})
        monkeypatch.setattr(ClientTrustConfig, "production", lambda: _config(server.sigstore))
        yield server


@pytest.fixture
def publish(_released, dist, index):
    """By default as a job of GitHub, to TestPyPI, with no .pypirc."""

    def publish(*flags, env=None, to=("--repository", "testpypi")):
        done = _released.truewheel("publish", dist, *to, *flags, env=index.provider.github() if env is None else env)
        assert not re.search("pypi-[0-9a-fM]{8}|eyJ", done.output)
        return done

    return publish


@pytest.fixture
def private(index, monkeypatch):
    """The flags that name the same index as one that is not PyPI."""
    monkeypatch.setattr(repository, "_PYPI_INDEXES", {})
    monkeypatch.setattr(utils, "TEST_REPOSITORY", "http://127.0.0.1:9/")
    return ("--repository-url", index.upload_url)


def _config(sigstore):
    return ClientTrustConfig.from_json(json.dumps(sigstore.trust_config()))


def _lay(index, file, kind="publish", *, predicate=_PUBLISH, subjects=None, sigstore=None):
    """An attestation beside the file, as another program would make it."""
    (config := _config(sigstore or index.sigstore)).force_tlog_version = 1
    subjects = subjects or {file.name: sha256_of(file)}
    statement = StatementBuilder([Subject(name=it, digest=DigestSet({"sha256": subjects[it]})) for it in subjects])
    token = IdentityToken(index.provider.token(GITHUB, "sigstore"))
    with SigningContext.from_trust_config(config).signer(token) as signer:
        made = Attestation.from_bundle(signer.sign_dsse(statement.predicate_type(predicate).build()))
    (path := file.with_name(f"{file.name}.{kind}.attestation")).write_text(made.model_dump_json())
    return path


def _types(index):
    """Of each file's attestations, the sdist's last."""
    found = (it.attestation_bundles[0].attestations for it in index.provenances.values())
    return [[it.statement["predicateType"] for it in attestations] for attestations in found]


@pytest.mark.parametrize("service", ["GitHub", "GitLab"])
def test_every_file_is_attested_under_trusted_publishing(publish, index, service):
    env = index.provider.github() if service == "GitHub" else index.provider.gitlab("testpypi", "sigstore")
    planned = publish("--dry-run", env=env)
    assert len(re.findall("would send .* with a new attestation", planned.output)) == 2
    assert (index.sent, index.tokens, index.sigstore.certificates) == ([], {}, 0)

    done = publish(env=env | {"TWINE_PASSWORD": ""})
    assert (done.status, "note" in done.output) == (0, False), done.output
    assert _types(index) == [[_PUBLISH], [_PUBLISH]]
    assert index.provenances[_SDIST].attestation_bundles[0].publisher.kind == service
    assert (len(index.tokens), index.sigstore.certificates, index.sigstore.timestamps) == (1, 1, 2)
    assert publish(env=env).output.count("already there") == 2


def test_those_beside_the_files_are_sent_and_not_made_twice(publish, index, dist):
    (wheel,) = dist.glob("*.whl")
    saved = _lay(index, wheel)
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=1), encoding="utf-8-sig", newline="\r\n")
    _lay(index, dist / _SDIST, "slsa", predicate=_SLSA)
    (dist / f"{_SDIST}.asc").touch()
    done = publish()
    assert "with .slsa.attestation and a new attestation" in done.output
    assert f"stay behind: {_SDIST}.asc" in done.output
    assert (_types(index), index.sigstore.entries) == ([[_PUBLISH], [_SLSA, _PUBLISH]], 3)


def _forged(index, file):
    data = json.loads((path := _lay(index, file)).read_text())
    data["envelope"]["statement"] = base64.b64encode(base64.b64decode(data["envelope"]["statement"]) + b" ").decode()
    path.write_text(json.dumps(data))


def _of_another_workflow(index, file):
    index.provider.workflow = "other.yml"
    _lay(index, file)
    index.provider.workflow = "release.yml"


def _of_another_sigstore(index, file):
    with serving(Sigstore(index.provider)) as other:
        _lay(index, file, sigstore=other)


_FAULTS = {
    "other bytes": lambda index, file: _lay(index, file, subjects={file.name: "0" * 64}),
    "another file": lambda index, file: _lay(index, file, subjects={"sample-1.0.tar.gz": sha256_of(file)}),
    "about 2 files": lambda index, file: _lay(index, file, subjects={file.name: sha256_of(file), "b": "0" * 64}),
    "no index takes its type": lambda index, file: _lay(index, file, predicate="urn:other"),
    "has the same type": lambda index, file: [_lay(index, file, kind) for kind in ("one", "two")],
    "its signature is not": _forged,
    "signed by GitHub example/sample other.yml": _of_another_workflow,
    "Sigstore does not vouch": _of_another_sigstore,
    "is no attestation": lambda _index, file: file.with_name(f"{file.name}.x.attestation").write_text("{}"),
}


@pytest.mark.parametrize("fault", _FAULTS)
def test_what_the_index_would_refuse_stops_it_before_anything_is_sent(publish, index, dist, fault, monkeypatch):
    _FAULTS[fault](index, dist / _SDIST)
    assert fault in publish().refusal()
    assert (index.sent, index.tokens) == ([], {})

    for name, value in index.provider.github().items():
        monkeypatch.setenv(name, value)
    found = [json.loads(path.read_text()) for path in dist.glob("*.attestation")]
    with pytest.raises(JobError, match="400") as refused:
        repository.Repository(["-r", "testpypi"], "", is_new=False).upload(dist / _SDIST, found)
    assert "Invalid attestations" in refused.value.excerpt


def test_one_that_belongs_to_no_file_is_not_passed_over(publish, dist):
    (dist / "sample-1.0.tar.gz.publish.attestation").touch()
    assert "is named after no file" in publish().refusal()


def test_a_token_cannot_bring_attestations_and_nothing_is_dropped_unasked(publish, index, dist):
    assert "no attestations are made" in publish("--dry-run", env=_TOKEN).output
    assert "--attestations needs trusted publishing" in publish("--attestations", env=_TOKEN).refusal(2)
    _lay(index, dist / _SDIST)
    assert "only under trusted publishing" in publish(env=index.provider.github() | _TOKEN).refusal(2)
    assert index.sent == []
    assert "stay behind, because of --no-attestations" in publish("--no-attestations", env=_TOKEN).output
    assert (len(index.files), index.provenances) == (2, {})
    assert f"has {_SDIST} without attestations" in publish().output


def test_a_job_that_lacks_an_identity_or_a_publisher_is_told_what_to_add(publish, index):
    assert "id-token: write" in publish(env={"GITHUB_ACTIONS": "true"}).refusal(2)
    assert publish("--dry-run", env={"GITHUB_ACTIONS": "true"}).status == 0
    assert "TESTPYPI_ID_TOKEN: {aud: testpypi}" in publish(env=index.provider.gitlab("pypi")).refusal(2)
    assert "SIGSTORE_ID_TOKEN: {aud: sigstore}" in publish(env=index.provider.gitlab("testpypi")).refusal(2)
    index.provider.claims = {"workflow_ref": "example/sample/.github/workflows/caller.yml@refs/tags/v2.0"}
    assert "signed by GitHub example/sample caller.yml" in publish().refusal()
    index.provider.claims, index.provider.workflow = {}, "other.yml"
    assert re.search("(?s)invalid-publisher.*workflows/other.yml", publish().refusal())
    assert index.sent == []


def test_an_identity_that_pypi_takes_no_attestation_of_gets_a_note(publish, index):
    index.provider.claims = {"iss": "https://gitlab.example.test"}
    planned = publish("--dry-run", env=index.provider.gitlab("testpypi"))
    assert "no attestations are made: PyPI takes no attestation of an identity from" in planned.output


def test_no_file_is_sent_unless_all_are_attested(publish, index):
    index.sigstore.capacity = 1
    assert f"cannot attest {_SDIST}, so nothing was sent" in publish().refusal(3)
    assert index.sent == []


def test_a_gitlab_job_cannot_renew_its_token_and_the_next_sends_the_rest(publish, index):
    index.seconds_for_a_file, env = 900, index.provider.gitlab("testpypi", "sigstore")
    assert "1 files are still missing" in publish(env=env).refusal(3)
    assert "run the job again" in publish(env=env).refusal()
    index.sent.clear()
    assert publish(env=index.provider.gitlab("testpypi", "sigstore")).status == 0
    assert (index.sent, _types(index)) == ([_SDIST], [[_PUBLISH], [_PUBLISH]])


def test_a_token_near_its_end_is_renewed_before_a_file_is_sent_in_vain(publish, index):
    index.life = 60
    assert publish().status == 0
    assert (len(index.tokens), len(index.sent)) == (2, 2)


@pytest.mark.slow
def test_200_files_outlast_certificates_and_tokens(index, tmp_path, monkeypatch):
    for name, value in index.provider.github().items():
        monkeypatch.setenv(name, value)
    files = [tmp_path / f"sample-2.0-{number}-py3-none-any.whl" for number in range(200)]
    for file in files:
        with zipfile.ZipFile(file, "w") as wheel:
            wheel.writestr("sample-2.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 2.0\n")
    to, index.seconds_for_a_file = repository.Repository(["-r", "testpypi"], "", is_new=False), 20
    shipments, wishes = [Shipment(to, files, [])], attesting.Wishes(None, None, dry_run=False)
    attested = attesting.attest(tmp_path, SimpleNamespace(distributions=[]), shipments, wishes)
    for file in files:
        to.upload(file, [it.data for it in attested.found[file]])
    assert (len(index.provenances), len(index.tokens), index.sigstore.certificates) == (200, 5, 4)


def test_a_private_index_reaches_no_public_log_unasked_and_may_have_its_own_sigstore(publish, index, private, dist):
    assert "public log would show a private project" in publish("--dry-run", to=private).output
    assert "with a new attestation" in publish("--dry-run", "--attestations", to=private).output
    assert "is no trust configuration" in publish("--trust-config", dist / "manifest.json", to=private).refusal(2)
    assert publish(to=private, env=index.provider.github() | {"TRUEWHEEL_TRUST_CONFIG": index.trust_config}).status == 0
    assert _types(index) == [[_PUBLISH], [_PUBLISH]]


def test_an_index_with_other_rules_is_sent_them_and_its_silence_is_told(publish, index, private, dist, monkeypatch):
    def answer(request, usual=index.answer):
        if "oidc" in request.path:
            raise Refusal(404, "")
        sent.append(b'name="attestations"' in request.body)
        request.body = request.body.replace(b'name="attestations"', b'name="unknown"')
        return usual(request)

    sent = []
    _lay(index, dist / _SDIST)
    assert "only under trusted publishing" in publish(to=private, env=_TOKEN).refusal(2)
    monkeypatch.setattr(index, "answer", answer)
    assert f"shows no attestation of {_SDIST}" in publish(to=private, env=_TOKEN).output
    assert sum(sent) == 1


@pytest.mark.parametrize(("address", "audience"), [("https://a.test/", "pypi"), ("http://a.test/", "own")])
def test_an_identity_is_not_handed_to_whoever_asks(address, audience):
    identity.check_recipient("https://a.test/", "own", is_pypi=False)
    with pytest.raises(SettingsError, match=r"a\.test"):
        identity.check_recipient(address, audience, is_pypi=False)


def test_a_static_index_serves_them_as_pypi_does(publish, index, dist, tmp_path):
    site, folder = ("--index-dir", tmp_path / "site"), tmp_path / "site/no-label/sample"
    _lay(index, dist / _SDIST, "slsa", predicate=_SLSA)
    assert "--attestations needs trusted publishing" in publish("--attestations", to=site).refusal(2)
    assert "without --index-dir-url" in publish(to=site).output
    assert "must be an https address" in publish("--index-dir-url", "site", to=site).output
    assert publish(*site, "--index-dir-url", "https://a.test/site/").status == 0
    assert "note" not in publish(to=site).output

    link = f'data-provenance="https://a.test/site/no-label/sample/{_SDIST}.provenance"'
    assert link in (folder / "index.html").read_text()
    served = Provenance.model_validate_json((folder / f"{_SDIST}.provenance").read_bytes())
    assert served == Provenance.model_validate(requests.get(f"{index.url}/integrity/{_SDIST}").json())
    (bundle,) = served.attestation_bundles
    types = [index.verify(it, bundle.publisher, Distribution.from_file(folder / _SDIST)) for it in bundle.attestations]
    assert types == [_SLSA, _PUBLISH]
