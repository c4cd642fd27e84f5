"""`tailboard up --logdir`: watches a folder on this computer, unless it is watched already."""

from itertools import chain, count
from pathlib import Path

from django.db.models import Q
from django.urls import reverse

from runs import creating
from runs.accounts import users
from runs.attaching import attach
from runs.groups import service
from runs.hosts.models import Host
from runs.layouts import reading
from runs.layouts.jobs import find_jobs, own_words
from runs.models import Group, Run
from runs.remote.local import LocalFiles
from runs.spec import WatchSpec


def watch(folder: Path) -> tuple[str, list[str]]:
    """Returns the path of the page that shows the folder's runs, and any warnings."""
    host, spec = Host.objects.local(), WatchSpec([], folder=str(folder))
    if group := Group.objects.filter(host=host, spec__folder=spec.folder).first():
        stopped = f"The group {group.name} was stopped, so it adds no new runs from {folder}."
        return _page_of(group), [] if group.scan_after else [stopped]
    same = Q(folder__path=spec.folder) | Q(folder__group_spec__folder=spec.folder)
    if run := host.runs.filter(same).first():
        archived = f"The run {run.name} is archived, so {folder} is not read."
        return run.get_absolute_url(), [archived] if run.archived else []

    owner, _ = users.ensure_owner()
    jobs = find_jobs(LocalFiles(), spec.folder) if folder.exists() else []
    # A run in a subfolder with a name of its own is likely the first of several.
    if len(jobs) == 1 and own_words(jobs[0].layouts[0].folder.path) == own_words(spec.folder):
        attached = attach(_free_name(reading.name_of(jobs[0])), host, spec, actor=owner)
        page = _page_of(attached.group) if attached.group else attached.runs[0].get_absolute_url()
        return page, attached.warnings
    name = _free_name(folder.name, reading.name_of_folder(spec.folder))
    group, warnings = service.start(name, host, spec, actor=owner)
    return _page_of(group), warnings


def _page_of(group: Group) -> str:
    return reverse("overview", query={"group": group.name})


def _free_name(*wanted: str) -> str:
    stems = [creating.name_from(each)[: creating.MAX_NAME_CHARACTERS - 6] for each in wanted]
    taken = {
        name for model in (Run, Group) for name in model.objects.values_list("name", flat=True)
    }
    choices = chain(stems, (f"{stems[-1]}-{number}" for number in count(2)))
    return next(name for name in choices if name not in taken)
