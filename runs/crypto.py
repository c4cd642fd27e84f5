"""Encryption and digests, under keys derived from the instance's one secret."""

import hmac
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

_NONCE_BYTES = 12


def derive(purpose: str) -> bytes:
    return hmac.digest(settings.INSTANCE_SECRET.encode(), purpose.encode(), "sha256")


def encrypt(plain: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(derive("encryption")).encrypt(nonce, plain, None)


def decrypt(encrypted: bytes | memoryview) -> bytes:
    data = bytes(encrypted)
    return AESGCM(derive("encryption")).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)


def digest(data: bytes) -> str:
    """A keyed digest, so that a short secret cannot be guessed from the database alone."""
    return hmac.new(derive("digest"), data, "sha256").hexdigest()


def fingerprint() -> str:
    """Identifies the secret without revealing it."""
    return derive("fingerprint").hex()[:16]
