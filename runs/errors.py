"""The errors that users see. Each message names the cause, and says what to do next."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from tailboard.errors import Conflict as Conflict
from tailboard.errors import Forbidden as Forbidden
from tailboard.errors import NotFound as NotFound
from tailboard.errors import TailboardError as TailboardError

logger = logging.getLogger(__name__)


class NotConfirmed(TailboardError):
    """A deletion was asked for without the name of what it would delete."""

    def __init__(self, noun: str, name: str) -> None:
        super().__init__(
            f"Nothing was deleted. To confirm, type the {noun}'s name, {name}, into the form, or "
            f"add the query parameter {urlencode({'confirm': name})} to the API request."
        )


@contextmanager
def log_and_continue(message: str, *, unless: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Log an unexpected error with its traceback, so that the work after it is still done.

    The errors in `unless` are raised as usual.
    """
    try:
        yield
    except unless:
        raise
    except Exception:
        logger.exception(message)
