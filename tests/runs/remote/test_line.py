import pytest

from runs.errors import TailboardError
from runs.remote.line import parse


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        # RunPod, Vast.ai and a cluster's manual.
        ("ssh root@203.0.113.7 -p 22 -i ~/.ssh/k", "ssh -p 22 -i '~/.ssh/k' root@203.0.113.7"),
        ("ssh -p 41 root@ssh5.example -L 8080:localhost:8080", "ssh -p 41 root@ssh5.example"),
        ("ssh -AX -J me@gate:2200,inner -l me node", "ssh -J me@gate:2200,inner me@node"),
        ("my-alias", "ssh my-alias"),
        ("me@example.org@gate", "ssh me@example.org@gate"),
        ("ssh ssh://me@[::1]:2222", "ssh -p 2222 me@::1"),
        ("me@pod:2222", "ssh -p 2222 me@pod"),
        ("/usr/bin/ssh -p2222 -oStrictHostKeyChecking=no pod", "ssh -p 2222 pod"),
        ("ssh -o 'port 7' -o identityfile='a b' pod", "ssh -p 7 -i 'a b' pod"),
        ("ssh -o 'IdentityAgent=\"/a b\"' pod", "ssh -o 'IdentityAgent=\"/a b\"' pod"),
        # As copied from a web page, a chat or a script.
        ("$ ssh\xa0–p 7 -i “a b” pod\r\n", "ssh -p 7 -i 'a b' pod"),
        ("\ufeff`ssh -p 7 \\\n  pod`", "ssh -p 7 pod"),
    ],
)
def test_a_pasted_line_is_reduced_to_what_matters(pasted, meant):
    assert str(parse(pasted)) == meant
    assert str(parse(meant)) == meant


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("-o ProxyCommand=true", "ProxyCommand"),
        ("-o 'proxycommand true'", "proxycommand"),
        ("-oLocalCommand=true", "LocalCommand"),
        ("-o KnownHostsCommand=true", "KnownHostsCommand"),
        ("-o PKCS11Provider=lib.so", "PKCS11Provider"),
        ("-F config", "-F"),
        ("-I lib.so", "-I"),
    ],
)
def test_an_option_that_runs_local_commands_is_refused_by_name(option, name):
    with pytest.raises(TailboardError, match=f"^{name} can run commands"):
        parse(f"ssh {option} pod")


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("", "names no host"),
        ("ssh -p", "requires argument"),
        ("ssh -p 70000 pod", "not a valid Port"),
        ("ssh 'pod", "no closing quotation"),
        ("ssh pod tmux attach", "remove 'tmux attach'"),
        ("ssh 'pod;true'", "not an address"),
        ("ssh -- -oPort=1", "not an address"),
        ("ssh -J -oPort=1 pod", "not an address"),
        ("ssh -l '$USER' pod", "not a valid User"),
        ("ssh -i 'a\nb' pod", "control character"),
        ("ssh -o Colour=red pod", "option Colour"),
        ("ssh -W other:22 pod", "option -W"),
    ],
)
def test_a_line_that_cannot_be_used_says_why(pasted, cause):
    with pytest.raises(TailboardError, match=cause):
        parse(pasted)
