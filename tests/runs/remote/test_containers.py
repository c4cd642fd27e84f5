import pytest

from runs.errors import TailboardError
from runs.remote.container_link import ContainerLink, find_pod, with_defaults
from runs.remote.containers import parse, program_of
from runs.remote.faults import Cause, ConnectError


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("kubectl exec pod-0", "kubectl exec pod-0"),
        ("kubectl exec -it pod/a -c main -- /bin/bash -l", "kubectl exec a -c main"),
        ("kubectl -n=ml --context=a:b/c exec a bash", "kubectl exec --context a:b/c -n ml a"),
        ("kubectl exec --stdin --tty --namespace ml a -- sh", "kubectl exec -n ml a"),
        ("kubectl exec -l 'app=x,tier in (a,b)'", "kubectl exec -l 'app=x,tier in (a,b)'"),
        ("kubectl exec --selector=app=x -- bash", "kubectl exec -l app=x"),
        ("$ /usr/bin/kubectl\xa0exec \\\n –n ml a\r\n", "kubectl exec -n ml a"),
        ("docker exec -it box_1 bash", "docker exec box_1"),
        ("docker -c far container exec -u 1:2 -w /x box", "docker --context far exec -u 1:2 box"),
    ],
)
def test_a_pasted_line_is_reduced_to_what_matters(pasted, meant):
    assert str(parse(pasted)) == meant
    assert str(parse(meant)) == meant


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("kubectl exec", "names no pod"),
        ("kubectl delete pod a", "must be an exec command"),
        ("docker run image", "must be an exec command"),
        ("docker compose exec box bash", "docker compose ps"),
        ("docker-compose exec box bash", "docker compose ps"),
        ("podman exec -it box bash", "kubectl or docker, and not podman"),
        ("oc exec box", "kubectl or docker, and not oc"),
        ("docker exec -it", "names no container"),
        ("kubectl exec a -- python train.py", "remove 'python train.py'"),
        ("docker exec a sh -c id", "remove 'sh -c id'"),
        ("kubectl exec 'a;id'", "not a valid name"),
        ("docker exec '$(id)'", "not a valid name"),
        ("docker exec -- --privileged", "not a valid name"),
        ("kubectl exec -n --as=root a", "not a valid namespace"),
        ("kubectl exec --context --as=root a", "not a valid context"),
        ("kubectl exec -l ''", "not a valid label"),
        ("kubectl exec -l app=x a", "both a pod and a label"),
        ("kubectl exec deploy/trainer", "any one pod of this deploy"),
        ("kubectl exec --kubeconfig other a", "--kubeconfig not recognized"),
        ("docker exec --privileged a", "--privileged not recognized"),
        ("docker -H tcp://other exec a", "-H not recognized"),
        ("sudo docker exec a", "does not use sudo"),
    ],
)
def test_a_line_that_cannot_be_used_says_why(pasted, cause):
    with pytest.raises(TailboardError, match=cause):
        parse(pasted)


@pytest.mark.parametrize(
    "line", ["docker", "ssh docker", "ssh exec", "podman", "ssh -p 7 kubectl", ""]
)
def test_a_host_that_is_named_after_the_program_is_an_ssh_host(line):
    assert program_of(line) == ""


def test_the_current_context_and_namespace_are_written_into_the_line(shell_hosts):
    lines = ("kubectl exec a", "kubectl exec -n own a", "docker exec a")

    assert [str(with_defaults(parse(each))) for each in lines] == [
        "kubectl exec --context lab -n research a",
        "kubectl exec --context lab -n own a",
        "docker --context default exec a",
    ]


def test_a_line_stays_as_it_is_where_there_is_no_context(shell_hosts):
    (shell_hosts.containers.folder / "config.json").unlink()

    assert str(with_defaults(parse("kubectl exec a"))) == "kubectl exec a"


def test_a_label_names_the_one_pod_that_is_not_being_deleted(shell_hosts):
    shell_hosts.containers.run_pods("new", ending=["old"])

    assert str(find_pod(parse("kubectl exec -n ml -l app=x -c c"))) == "kubectl exec -n ml new -c c"


@pytest.mark.parametrize(
    ("pods", "problem"),
    [((), "No running pod has the label app=x: check the label"), (("b", "a"), "such as a, b")],
)
def test_a_label_that_names_no_one_pod_is_refused(shell_hosts, pods, problem):
    shell_hosts.containers.run_pods(*pods)

    with pytest.raises(ConnectError, match=problem):
        find_pod(parse("kubectl exec -l app=x"))


def test_a_list_of_pods_that_is_cut_short_names_no_pod(shell_hosts):
    shell_hosts.containers.run_pods("a", "b")
    listed = shell_hosts.containers.folder / "pods.json"
    listed.write_text(listed.read_text().partition('"b"')[0])

    with pytest.raises(ConnectError, match="no whole answer"):
        find_pod(parse("kubectl exec -l app=x"))


def test_a_pod_that_is_gone_is_explained_in_kubectls_words(shell_hosts):
    shell_hosts.containers.run_pods()

    with pytest.raises(ConnectError, match=r"no shell in trainer.*NotFound"):
        shell_hosts.open("kubectl")


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(ConnectError, match="needs `docker`") as raised:
        ContainerLink(parse("docker exec a"))

    assert raised.value.cause == Cause.NO_CLIENT
