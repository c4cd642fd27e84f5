"""Every way to sign in, and what users and admins set for themselves."""

import re

import httpx

from tests.stack.identity_provider import MockProvider
from tests.support.signing_in import PASSWORD, code_of, key_on


def fill(recording):
    """Return the credentials that it made, which are of use only with this backup."""
    send = recording.send
    send("PATCH", "/me", email="owner@example.test", password=PASSWORD)
    send("PUT", "/me/summary-email", at="08:00", time_zone="Europe/Paris", project="repo")
    send("POST", "/views", name="best", query="group=sweep&sort=loss", project="repo")
    send("PATCH", "/system/retention", days={"gaps": 3650})
    server = {"host": "127.0.0.1", "port": recording.closed_port, "user": "tailboard"}
    send("PUT", "/delivery/server", **server, password=PASSWORD, sender="tailboard@example.test")
    send("POST", "/users", name="viewer", role="viewer", email="viewer@example.test")
    send("POST", "/users/viewer/invitation")
    _single_sign_on(recording)

    with _browser(recording) as browser:
        _submit(browser, "/sign-in/", name="nobody", password="wrong")
        _submit(browser, "/sign-in/", name="owner", password=PASSWORD)
        page = "/account/second-factor/"
        key = key_on(browser.get(page).text)
        codes = _submit(browser, page, current=PASSWORD, code=code_of(key)).text
    send("PUT", "/system/sign-in/second-factor", admins_need_second_factor=True)
    return {
        "app_key": key.hex(),
        "recovery_code": re.search(r"(?:[0-9a-f]{4}-){3}[0-9a-f]{4}", codes)[0],
        "link": httpx.URL(send("POST", "/users/operator/link")["link"]).path,
        "tokens": {
            scope: send("POST", "/me/tokens", label=scope, scope=scope, **options)["token"]
            for scope, options in {
                "read_only": {"expires_in_days": 30},
                "request_only": {"dependent": True},
                "full": {},
            }.items()
        },
    }


def _single_sign_on(recording):
    provider = MockProvider(recording.children, recording.folder)
    client = provider.register(f"{recording.instance.url}/sign-in/sso/return/")
    options = {"name": "Lab", "allowed_domains": ["example.test"]}
    recording.send("PUT", "/system/sign-in/provider", **client, **options)
    provider.describe("one", email="guest@example.test", email_verified=True)
    with _browser(recording) as browser:
        start = browser.get("/sign-in/sso/", follow_redirects=False).headers["Location"]
        browser.get(provider.answer(start, sub="one"))
        assert browser.get("/api/v1/me").json()["name"] == "guest"
    provider.stop()


def _browser(recording):
    url = recording.instance.url
    return httpx.Client(base_url=url, trust_env=False, timeout=60, follow_redirects=True)


def _submit(browser, page, **fields):
    browser.get(page)
    return browser.post(page, data=fields, headers={"X-CSRFToken": browser.cookies["csrftoken"]})
