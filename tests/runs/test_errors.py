import pytest

from runs.errors import log_and_continue


def test_an_unexpected_error_is_logged_with_its_traceback(caplog):
    with log_and_continue("Could not check run 7", unless=(ConnectionError,)):
        raise KeyError("step")

    [record] = caplog.records
    assert (record.message, record.exc_info[0]) == ("Could not check run 7", KeyError)


def test_an_error_that_the_caller_names_is_raised(caplog):
    with pytest.raises(ConnectionError), log_and_continue("Failed", unless=(ConnectionError,)):
        raise ConnectionError

    assert caplog.records == []
