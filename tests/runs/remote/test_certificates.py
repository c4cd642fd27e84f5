"""Certificates that an OpenSSH server would not show, and that must vouch for nothing."""

import base64

import pytest

from runs.remote import line, route
from runs.remote.auth import certificates
from tests.support.ssh_home import keygen, needs_ssh, new_key

pytestmark = needs_ssh


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_only_a_whole_host_certificate_for_the_shown_key_counts(home, kind):
    authority, key, other = (
        " ".join(new_key(home / name, kind).split()[:2]) for name in ("authority", "key", "other")
    )
    (home / ".ssh" / "known_hosts").write_text(f"@cert-authority *.example {authority}\n")
    hop = route.resolve(line.parse("ssh -p 2222 pod.example"))[-1]

    def signed(*options):
        keygen("-s", home / "authority", "-I", "first", "-n", "pod.example", *options, home / "key")
        return base64.b64decode((home / "key-cert.pub").read_text().split()[1])

    good = signed("-h")
    assert certificates.authority_of(hop, key, good) == authority
    assert certificates.authority_of(hop, other, good) == ""
    for bad in (signed(), good.replace(b"first", b"other"), good[:-9], b""):
        assert certificates.authority_of(hop, key, bad) == ""
