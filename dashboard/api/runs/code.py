"""The code that a run's trainer started with."""

from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema

from configsync.code import diffs
from configsync.code.models import Code
from dashboard.access import get_run

router = Router(tags=["runs"])


class RunCode(Schema):
    """The code of the run's trainer: the one that is running, or else the last one to end."""

    commit: str | None = Field(None, description="What was checked out when the trainer started")
    changed: list[str] = Field(
        [], description="The tracked files, configs aside, that changed since the trainer started"
    )
    uncommitted_files: int = Field(0, description="How many tracked files differed from the commit")
    folder: str | None = Field(None, description="The clone's top folder on the host")
    error: str = Field("", description="Why the code, or its later changes, cannot be read")
    commits_behind: int = Field(0, description="How many of the repo's commits it is known to lack")
    outdated: list[str] = Field([], description="The files, configs aside, that those changed")


class RunCodeWithDiff(RunCode):
    diff: list[diffs.FileDiff] = Field(description="The uncommitted changes at the start, masked")


def code_json(code: Code | None) -> dict[str, Any]:
    if code is None:
        return {}
    return {
        "commit": code.commit or None,
        "changed": code.changed,
        "uncommitted_files": code.edit_count,
        "folder": code.root or None,
        "error": code.error,
        "commits_behind": code.behind.commits if code.behind else 0,
        "outdated": code.behind.files if code.behind else [],
    }


@router.get("/runs/{name}/code", response=RunCodeWithDiff)
def get_code(request: HttpRequest, name: str) -> dict[str, Any]:
    """The commit and the uncommitted diff that the trainer started with, and the later changes."""
    run = get_run(name)
    code = diffs.code_of(run)
    return code_json(code) | {"diff": diffs.uncommitted_diff(run, code) if code else []}
