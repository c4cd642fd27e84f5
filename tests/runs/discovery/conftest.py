import pytest

from runs.remote.local import LocalFiles
from tests.runs.remote.conftest import dial  # noqa: F401
from tests.support.ssh_home import home  # noqa: F401


@pytest.fixture(params=["local", "ssh"])
def files(request):
    if request.param == "local":
        return LocalFiles()
    return request.getfixturevalue("dial")(request.getfixturevalue("sshd").line)
