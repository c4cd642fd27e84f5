"""Encryption and digests, under keys derived from the instance's one secret."""

import hmac
import os
import re
import secrets
from typing import Literal

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

Purpose = Literal["encryption", "fingerprint", "digest", "ssh"]

_NONCE_BYTES = 12
# A digest cannot be made again without its input, and hosts trust the SSH key. So a rotated
# secret carries those two keys from the secret before it.
_ROTATED = re.compile(r"rotated-[0-9a-f]{64}-(?P<digest>[0-9a-f]{64})-(?P<ssh>[0-9a-f]{64})")


def derive(purpose: Purpose, secret: str | None = None) -> bytes:
    """`secret` is the instance's own by default, here and below."""
    secret = settings.INSTANCE_SECRET if secret is None else secret
    if purpose in _ROTATED.groupindex and (carried := _ROTATED.fullmatch(secret)):
        return bytes.fromhex(carried[purpose])
    return hmac.digest(secret.encode(), purpose.encode(), "sha256")


def next_secret(*, new_ssh_key: bool = False) -> str:
    """A secret to rotate to: it encrypts differently, but makes the same digests."""
    ssh = secrets.token_hex(32) if new_ssh_key else derive("ssh").hex()
    return f"rotated-{secrets.token_hex(32)}-{derive('digest').hex()}-{ssh}"


def encrypt(plain: bytes, secret: str | None = None) -> bytes:
    """Store the result only as a whole field named `sealed…`, where a rotation finds it."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(derive("encryption", secret)).encrypt(nonce, plain, None)


def decrypt(encrypted: bytes | memoryview) -> bytes:
    data = bytes(encrypted)
    return AESGCM(derive("encryption")).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)


def digest(data: bytes) -> str:
    """A keyed digest, so that a short secret cannot be guessed from the database alone."""
    return hmac.new(derive("digest"), data, "sha256").hexdigest()


def fingerprint(secret: str | None = None) -> str:
    """Identifies the secret without revealing it."""
    return derive("fingerprint", secret).hex()[:16]
