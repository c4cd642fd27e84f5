"""Listing an account's machines, against mocks of both providers."""

import pytest

from runs.providers import fetching
from runs.providers.fetching import ProviderError, list_machines
from runs.providers.listing import destination
from tests.stack.providers import API_KEY, SECRET

both = pytest.mark.parametrize("provider", ["runpod", "vast"])


def fill(mock, provider, count):
    for number in range(count):
        mock.start(str(number) if provider == "runpod" else number)


@both
def test_every_page_is_read_and_no_secret_is_kept(mocks, provider, pauses):
    fill(mocks[provider], provider, 60)

    listed = list_machines(provider, API_KEY)

    assert [machine.provider_id for machine in listed] == [str(number) for number in range(60)]
    assert SECRET not in repr(listed)
    assert sum(pauses) == {"runpod": 0, "vast": 2}[provider]


@both
def test_a_short_rate_limit_and_a_bad_gateway_are_waited_out(mocks, provider, pauses):
    mock = mocks[provider]
    fill(mock, provider, 3)
    mock.faults = [mock.rate_limit(1), (502, b"<html>Bad Gateway</html>", {})]

    assert len(list_machines(provider, API_KEY)) == 3
    assert pauses == [1, 1]


def test_a_long_rate_limit_is_not_tried_again_and_says_how_long_to_wait(runpod):
    runpod.faults = [runpod.rate_limit(1800)]

    with pytest.raises(ProviderError, match="Wait 30 min") as refusal:
        list_machines("runpod", API_KEY)

    assert (refusal.value.wait_seconds, len(runpod.requests)) == (1800, 1)


@both
def test_an_error_on_a_later_page_gives_no_partial_list(mocks, provider):
    mock = mocks[provider]
    fill(mock, provider, 30)
    mock.faults = [None, mock.error(500, f"broken for {API_KEY}")]

    with pytest.raises(ProviderError, match='status 500: "broken for …"'):
        list_machines(provider, API_KEY)


@both
def test_a_wrong_key_is_named_as_the_cause(mocks, provider):
    with pytest.raises(ProviderError, match='refused the API key: "invalid key"'):
        list_machines(provider, "wrong")


@both
@pytest.mark.parametrize(
    "body",
    [b"<html>Sign in</html>", {}, [], {"pods": [{"id": [SECRET]}], "instances": [{"id": SECRET}]}],
)
def test_an_unexpected_reply_is_an_error_and_never_an_empty_list(mocks, provider, body):
    mocks[provider].faults = [(200, body, {})]

    with pytest.raises(ProviderError, match="not the list of machines") as refusal:
        list_machines(provider, API_KEY)

    assert SECRET not in str(refusal.value)


def test_a_redirect_is_not_followed_with_the_key(mocks):
    mocks["runpod"].faults = [(302, b"", {"Location": f"{mocks['vast'].url}/"})]

    with pytest.raises(ProviderError, match="status 302"):
        list_machines("runpod", API_KEY)

    assert mocks["vast"].requests == []


def test_a_reply_that_is_cut_short_is_an_error(runpod):
    runpod.faults = [(200, b'{"pods": []}', {"Content-Length": 500})]

    with pytest.raises(ProviderError, match="cannot be reached"):
        list_machines("runpod", API_KEY)


def test_a_list_without_end_is_given_up(runpod):
    runpod.faults = [(200, runpod.page([], "again"), {})] * (fetching.MAX_PAGES + 1)

    with pytest.raises(ProviderError, match="over 40 pages"):
        list_machines("runpod", API_KEY)


def test_a_provider_that_is_switched_off_is_not_asked(mocks, settings):
    settings.PROVIDER_URLS = settings.PROVIDER_URLS | {"vast": ""}

    with pytest.raises(ProviderError, match="switched off by TAILBOARD_VAST_URL"):
        list_machines("vast", API_KEY)


def test_runpods_states_are_read_and_a_terminated_pod_is_left_out(runpod):
    for status in ("RUNNING", "PROVISIONING", "EXITED", "ERROR", "TERMINATED", "NEW"):
        runpod.start(status, status=status)

    assert {each.provider_id: each.state for each in list_machines("runpod", API_KEY)} == {
        "RUNNING": "running",
        "PROVISIONING": "starting",
        "EXITED": "stopped",
        "ERROR": "failed",
        "NEW": "unknown",
    }


def test_vasts_addresses_are_worked_out_as_its_own_client_does(mocks):
    vast = mocks["vast"]
    vast.start(1)
    vast.start(2, ports=None, image_runtype="jupyter_proxy ssh_proxy", actual_status="exited")
    vast.start(3, ports={"22/tcp": None}, ssh_host=None, actual_status=None)

    assert [(m.state, m.direct, m.proxy) for m in list_machines("vast", API_KEY)] == [
        ("running", "root@192.0.2.45:20000", "root@ssh6.example.test:10600"),
        ("stopped", "", "root@ssh6.example.test:10601"),
        ("starting", "", ""),
    ]


@pytest.mark.parametrize(
    "parts",
    [("root", "-oProxyCommand=x", 22), ("-F", "a", 22), ("root", "a b", 22), ("root", "a", 70000)],
)
def test_an_address_that_ssh_could_misread_is_dropped(parts):
    assert destination(*parts) == ""
