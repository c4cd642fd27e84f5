import time


def until(condition, timeout_seconds=60, message=""):
    """Return the first true value of `condition()`. It may fail an assertion meanwhile."""
    deadline = time.monotonic() + timeout_seconds
    pause_seconds = 0.02
    while True:
        late = time.monotonic() > deadline
        try:
            if value := condition():
                return value
        except AssertionError:
            if late:
                raise
        if late:
            raise AssertionError(f"{message or condition} not met in {timeout_seconds} s")
        time.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 1.5, 0.5)
