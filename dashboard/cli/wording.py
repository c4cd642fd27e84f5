"""The words that the commands print for the API's values. They match those of the pages."""

from datetime import UTC, datetime

from runs.text import duration

_STATES = {
    "new_key": "host key changed",
    "invalid": "invalid config",
    "missing": "config missing",
    "unwatched": "no config watched",
    "stale": "out of date",
}
_RELOADS = {"hot": "no restart needed", "restart": "needs a restart"}


def state_label(state: str) -> str:
    """The state of a connection, of a run's drift or of a push."""
    return _STATES.get(state, state.replace("_", " "))


def reload_label(reload: str) -> str:
    """Whether the trainer must be restarted to use a key's new value."""
    return _RELOADS.get(reload, "may need a restart")


def ago(moment: str) -> str:
    return f"{duration((datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds())} ago"
