from dashboard.system import health


def problems() -> list[str]:
    """What every page says at its top. Makes no database query."""
    return health.problems()
