"""OpenSSH certificates, as the bytes that are sent."""

import base64
import time
from contextlib import suppress
from fnmatch import fnmatchcase

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import (
    SSHCertificate,
    SSHCertificateType,
    SSHCertPublicKeyTypes,
)

from runs.remote import known_hosts
from runs.remote.route import Hop


def key_in(data: bytes) -> bytes | None:
    """The public key that a certificate is for. None for anything but a certificate."""
    certificate = _parse(data)
    return base64.b64decode(_text(certificate.public_key()).split()[1]) if certificate else None


def authority_of(hop: Hop, key: str, data: bytes) -> str:
    """The authority in `known_hosts` whose certificate `data` is valid for this host and key.

    Empty if there is none. Keys are `TYPE BASE64`.
    """
    if not (certificate := _parse(data)):
        return ""
    try:
        certificate.verify_cert_signature()
    except InvalidSignature:
        return ""
    authority = _text(certificate.signature_key())
    names = [name.decode(errors="replace") for name in certificate.valid_principals]
    is_valid = (
        authority in known_hosts.authorities(hop)
        and _text(certificate.public_key()) == key
        and key not in known_hosts.look_up(hop).revoked
        and certificate.type == SSHCertificateType.HOST
        and certificate.valid_after <= time.time() < certificate.valid_before
        and not certificate.critical_options
        # A certificate that names no host is valid for every host.
        and (not names or any(fnmatchcase(hop.certified_as, name) for name in names))
    )
    return authority if is_valid else ""


def _parse(data: bytes) -> SSHCertificate | None:
    text = paramiko.Message(data).get_binary() + b" " + base64.b64encode(data)
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(identity := serialization.load_ssh_public_identity(text), SSHCertificate):
            return identity
    return None


def _text(key: SSHCertPublicKeyTypes) -> str:
    form = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return key.public_bytes(*form).decode()
