"""What can go wrong with a config file, and the limits on one."""

from runs.errors import TailboardError

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 64
MAX_KEY_LENGTH = 1000

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class InvalidConfig(TailboardError):
    """A file cannot be read as a config. The message never quotes it: it may hold secrets."""

    def __init__(self, filename: str, problem: str, line: int = 0, column: int = 0) -> None:
        super().__init__(filename, problem, line, column)
        self.filename = filename
        self.problem = problem
        self.line = line
        self.column = column

    def __str__(self) -> str:
        where = f" at line {self.line}, column {self.column}" if self.line else ""
        stop = "" if self.problem.endswith("?") else "."
        return f"{self.filename} is invalid{where}: {self.problem}{stop}"


class Malformed(Exception):
    """A syntax error from a format's reader, which `parse` turns into InvalidConfig."""

    def __init__(self, problem: str, offset: int | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.offset = offset


class Refused(TailboardError):
    """An edit cannot be made safely, so nothing is written."""
