"""A CI service's identity provider and a whole Sigstore, on loopback. Real clients sign and verify with them."""

import base64
import hashlib
import json
import os
import struct
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

GITHUB, GITLAB = "https://token.actions.githubusercontent.com", "https://gitlab.com"
_REF, _COMMIT = "refs/tags/v2.0", "c0" * 20
_ECDSA = ec.ECDSA(hashes.SHA256())
_SINCE = {"start": "2020-01-01T00:00:00Z"}


class Refusal(Exception):
    """A status, and the body that goes with it."""


class Service(ThreadingHTTPServer):
    """`answer` returns plain data, text or bytes, or raises a Refusal."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), 200
        try:
            content = self.server.answer(self)
        except Refusal as refusal:
            status, content = refusal.args
        kind = "application/json" if isinstance(content, dict) else "text/html"
        content = json.dumps(content) if isinstance(content, dict) else content
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(content.encode() if isinstance(content, str) else content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


def _key():
    return ec.generate_private_key(ec.SECP256R1())


def _public(key):
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def _b64(data):
    return base64.b64encode(data).decode()


def _sha256(data):
    return hashlib.sha256(data).digest()


def _der(tag, *parts):
    size = len(content := b"".join(parts))
    digits = size.to_bytes((size.bit_length() + 7) // 8)
    return bytes([tag]) + (bytes([size]) if size < 128 else bytes([128 + len(digits)]) + digits) + content


def _der_items(sequence):
    """Of one whose items are short."""
    rest, items = sequence[2:], []
    while rest:
        items.append(rest[: 2 + rest[1]])
        rest = rest[2 + rest[1] :]
    return items


class IdentityProvider(Service):
    """For the jobs of one workflow of example/sample."""

    def __init__(self):
        super().__init__()
        self._key, self.workflow, self.claims = _key(), "release.yml", {}

    def token(self, issuer, audience):
        if issuer == GITHUB:
            job = f"example/sample/.github/workflows/{self.workflow}@{_REF}"
            own = {"repository": "example/sample", "job_workflow_ref": job, "workflow_ref": job, "ref": _REF}
        else:
            job = f"gitlab.com/example/sample//{self.workflow}@{_REF}"
            own = {"project_path": "example/sample", "ci_config_ref_uri": job, "ref_path": _REF}
        now, names = int(time.time()), {"iss": issuer, "aud": audience, "sub": "sample", "jti": os.urandom(8).hex()}
        return jwt.encode(
            names | own | {"sha": _COMMIT, "iat": now, "exp": now + 300} | self.claims, self._key, "ES256"
        )

    def verify(self, token, audience):
        options = {"require": ["iss", "iat", "exp", "aud"], "strict_aud": True}
        return jwt.decode(token, self._key.public_key(), ["ES256"], audience=audience, options=options)

    def github(self):
        """The variables of a job."""
        names = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/?v=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "of the job"}
        return {"GITHUB_ACTIONS": "true", **names}

    def gitlab(self, *audiences):
        return {"GITLAB_CI": "true", **{f"{it.upper()}_ID_TOKEN": self.token(GITLAB, it) for it in audiences}}

    def answer(self, request):
        if request.headers["Authorization"] != "bearer of the job":
            raise Refusal(401, "")
        return {"value": self.token(GITHUB, parse_qs(urlsplit(request.path).query)["audience"][0])}


class Sigstore(Service):
    """Fulcio with its log of certificates, Rekor, and a timestamp authority."""

    def __init__(self, provider):
        super().__init__()
        self._provider, self._authority, self._ct, self._rekor = provider, _key(), _key(), _key()
        self._name = x509.Name.from_rfc4514_string("CN=tests")
        self._root = (
            self._certificate(self._authority.public_key(), self._name, timedelta(days=1), signs_certificates=True)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(self._authority.public_key()), critical=False)
            .sign(self._authority, hashes.SHA256())
        )
        # It refuses entries beyond `capacity`.
        self.certificates, self.entries, self.timestamps, self.capacity = 0, 0, 0, 10**6

    def trust_config(self):
        def log(key):
            public = {"rawBytes": _b64(_public(key)), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": _SINCE}
            identity = {"keyId": _b64(_sha256(_public(key)))}
            return [{"baseUrl": self.url, "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": identity}]

        def service(path="", version=1):
            return {"url": self.url + path, "majorApiVersion": version, "validFor": _SINCE, "operator": "tests"}

        chain = {"certificates": [{"rawBytes": _b64(self._root.public_bytes(Encoding.DER))}]}
        authority = {"subject": {"organization": "tests", "commonName": "tests"}, "certChain": chain}
        return {
            "mediaType": "application/vnd.dev.sigstore.clienttrustconfig.v0.1+json",
            "trustedRoot": {
                "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
                "certificateAuthorities": [authority | {"validFor": _SINCE}],
                "tlogs": log(self._rekor),
                "ctlogs": log(self._ct),
            },
            "signingConfig": {
                "mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json",
                "caUrls": [service()],
                # A client prefers the newer one, whose entries no index can verify.
                "rekorTlogUrls": [service(), service("/second", 2)],
                "tsaUrls": [service("/timestamp")],
            },
        }

    def answer(self, request):
        routes = {"/api/v2/signingCert": self._issue, "/api/v1/log/entries": self._enter, "/timestamp": self._stamp}
        if request.path not in routes:
            raise Refusal(404, "")
        return routes[request.path](request)

    def _certificate(self, key, subject, life, *, signs_certificates=False):
        now = datetime.now(UTC) - timedelta(seconds=5)
        usage = x509.KeyUsage(not signs_certificates, *[False] * 4, signs_certificates, *[False] * 3)
        builder = x509.CertificateBuilder(self._name, subject, key, x509.random_serial_number())
        return builder.not_valid_before(now).not_valid_after(now + life).add_extension(usage, critical=True)

    def _issue(self, request):
        try:
            claims = self._provider.verify(request.headers["Authorization"].removeprefix("Bearer "), "sigstore")
        except jwt.PyJWTError:
            raise Refusal(400, {"message": "There was an error processing the identity token"}) from None
        asked = x509.load_pem_x509_csr(base64.b64decode(json.loads(request.body)["certificateSigningRequest"]))
        assert asked.is_signature_valid
        if claims["iss"] == GITHUB:
            names = ("job_workflow_ref", "workflow_ref", "repository")
            signer, config, source = (f"https://github.com/{claims[name]}" for name in names)
        else:
            signer = config = f"https://{claims['ci_config_ref_uri']}"
            source = f"{claims['iss']}/{claims['project_path']}"
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._authority.public_key())
        builder = (
            self._certificate(asked.public_key(), x509.Name([]), timedelta(minutes=10))
            .add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(signer)]), critical=True)
            .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]), critical=False)
            .add_extension(issuer, critical=False)
        )
        for number, text in {8: claims["iss"], 9: signer, 12: source, 13: _COMMIT, 14: _REF, 18: config}.items():
            name = x509.ObjectIdentifier(f"1.3.6.1.4.1.57264.1.{number}")
            builder = builder.add_extension(x509.UnrecognizedExtension(name, _der(12, text.encode())), critical=False)
        promise = self._promise(builder.sign(self._authority, hashes.SHA256()).tbs_certificate_bytes)
        issued = builder.add_extension(promise, critical=False).sign(self._authority, hashes.SHA256())
        self.certificates += 1
        chain = [it.public_bytes(Encoding.PEM).decode() for it in (issued, self._root)]
        return {"signedCertificateEmbeddedSct": {"chain": {"certificates": chain}}}

    def _promise(self, certificate):
        """The signed timestamp of RFC 6962."""

        def sized(data):
            return len(data).to_bytes(2) + data

        now = struct.pack("!Q", int(time.time()) * 1000)
        entry = _sha256(_public(self._authority)) + len(certificate).to_bytes(3) + certificate
        signature = self._ct.sign(b"\0\0" + now + b"\0\1" + entry + b"\0\0", _ECDSA)
        stamp = b"\0" + _sha256(_public(self._ct)) + now + b"\0\0\4\3" + sized(signature)
        name = x509.ExtensionOID.PRECERT_SIGNED_CERTIFICATE_TIMESTAMPS
        return x509.UnrecognizedExtension(name, _der(4, sized(sized(stamp))))

    def _enter(self, request):
        """Each entry gets a tree of its own, whose root is its leaf."""
        if self.entries >= self.capacity:
            raise Refusal(400, {"code": 400, "message": "the log is full"})
        proposed = json.loads(request.body)["spec"]["proposedContent"]
        envelope = json.loads(proposed["envelope"])
        contents = {"envelopeHash": proposed["envelope"].encode(), "payloadHash": base64.b64decode(envelope["payload"])}
        spec = {name: {"algorithm": "sha256", "value": _sha256(it).hex()} for name, it in contents.items()}
        spec["signatures"] = [{"signature": envelope["signatures"][0]["sig"], "verifier": proposed["verifiers"][0]}]
        body = json.dumps({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec}).encode()
        root, log = _sha256(b"\0" + body), _sha256(_public(self._rekor))
        note = f"tests\n1\n{_b64(root)}\n"
        checkpoint = f"{note}\n\N{EM DASH} tests {_b64(log[:4] + self._rekor.sign(note.encode(), _ECDSA))}\n"
        self.entries += 1
        entry = {"body": _b64(body), "integratedTime": int(time.time()), "logID": log.hex(), "logIndex": self.entries}
        promise = _b64(self._rekor.sign(json.dumps(entry, separators=",:").encode(), _ECDSA))
        proof = {"logIndex": 0, "rootHash": root.hex(), "treeSize": 1, "hashes": [], "checkpoint": checkpoint}
        return {root.hex(): entry | {"verification": {"signedEntryTimestamp": promise, "inclusionProof": proof}}}

    def _stamp(self, request):
        """An answer of RFC 3161. It has no signer, since an attestation leaves it out and nobody checks it."""
        version, imprint, nonce = _der_items(request.body)[:3]
        signed_data, timestamp = (_der(6, bytes.fromhex(f"2a864886f70d01{it}")) for it in ("0702", "09100104"))
        now = _der(24, f"{datetime.now(UTC):%Y%m%d%H%M%SZ}".encode())
        info = _der(48, version, _der(6, b"\x2a\3"), imprint, _der(2, b"\1"), now, nonce)
        content = _der(48, _der(2, b"\3"), _der(49), _der(48, timestamp, _der(160, _der(4, info))), _der(49))
        self.timestamps += 1
        return _der(48, _der(48, _der(2, b"\0")), _der(48, signed_data, _der(160, content)))
