"""What the trainer's own output has shown.

Evidence is judged against this package's sides, so it is imported only when asked for.
"""

from collections.abc import Collection, Mapping

from runs.models import Run


def reloaded_keys(run: Run) -> Collection[str]:
    from configsync.evidence import effects

    return effects.reloaded_keys(run)


def sentences(run: Run) -> Mapping[str, str]:
    """By config key, what the latest rows say about its two values."""
    from configsync.evidence import effects

    return effects.sentences(run)
