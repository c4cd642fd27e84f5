"""Users with a password, and an authenticator app."""

import base64
import hmac
import re
import time

from runs.accounts import second_factor, users
from tests.support.factories import make_user

PASSWORD = "correct horse battery"


def user_with_password(role, name=None):
    user = make_user(role, name)
    users.set_password(user, PASSWORD)
    return user


def signed_in_as(client):
    reply = client.get("/api/v1/me")
    return reply.json()["name"] if reply.status_code == 200 else None


def code_of(key, steps_ahead=0):
    """RFC 6238, written out so that the library is not checked against itself."""
    mac = hmac.digest(key, (int(time.time()) // 30 + steps_ahead).to_bytes(8), "sha1")
    start = mac[-1] & 15
    return f"{(int.from_bytes(mac[start : start + 4]) & 0x7FFFFFFF) % 10**6:06d}"


def key_on(page):
    return base64.b32decode(re.search(r'id="key"[^>]*>(\w+)<', page)[1])


def give_second_factor(user):
    """Returns the key and the recovery codes. The current code is used up, so use the next."""
    key = second_factor.new_key()
    return key, second_factor.set_up(user, key, code_of(key))
