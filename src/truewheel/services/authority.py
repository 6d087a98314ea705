"""The certificate authority that a sandbox trusts, so that its proxy can answer for any host.

Each phase of a job has its own. The key exists only in this process, and nothing outside the sandbox trusts it.
"""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_ISSUER = x509.Name.from_rfc4514_string("CN=truewheel's sandbox")
# A release's second build has a later clock.
_VALID = datetime(2000, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        # Python's strict mode asks for these, and for the keys' identifiers.
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.certificate = self._sign(_ISSUER, self._key, x509.BasicConstraints(True, 0), usage)

    def issue(self, hosts: Iterable[str]) -> bytes:
        """A server's key and certificate."""
        key, names = ec.generate_private_key(ec.SECP256R1()), x509.SubjectAlternativeName(map(_name, hosts))
        subject = x509.Name.from_rfc4514_string("O=truewheel's proxy")
        certificate = self._sign(subject, key, x509.BasicConstraints(False, None), names)
        return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(_ISSUER, subject, key.public_key(), x509.random_serial_number(), *_VALID)
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuers = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*extensions, own, issuers):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("ascii", "replace").decode())
