import os
import subprocess
import sys

from tests.conftest import CHECKOUT
from tests.support.factories import make_user


def test_the_deployment_check_is_clean_behind_a_tls_proxy():
    command = [sys.executable, CHECKOUT / "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    variables = os.environ | {"TAILBOARD_PUBLIC_URL": "https://tailboard.example.test"}

    done = subprocess.run(command, env=variables, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr


def test_pages_and_api_docs_load_nothing_from_elsewhere_and_no_inline_script(db, client):
    client.force_login(make_user("viewer"))

    for path in ("/", "/api/v1/docs"):
        page = client.get(path)
        policy = dict(part.split(" ", 1) for part in page["Content-Security-Policy"].split("; "))
        assert (page.status_code, policy["default-src"]) == (200, "'self'")
        assert "script-src" not in policy
        assert 'src="http' not in page.text and 'href="http' not in page.text
