from tests.support.steering import steered  # noqa: F401
