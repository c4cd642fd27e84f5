"""`tailboard project`: list, rename and delete projects, and move runs to one."""

from urllib.parse import quote

import click

from dashboard.cli.terminal import json_option, print_json, print_table
from runs import project_names
from runs.text import counted
from tailboard.client import Client


def _path(name: str) -> str:
    return f"/projects/{quote(project_names.checked(name), safe='')}"


@click.group()
def project() -> None:
    """Manage projects, which keep runs that belong together apart from the others.

    A run is in the project of its repo, unless you gave `tailboard watch` another with --project.

    \b
    Examples:
      tailboard project list
      tailboard project move ablations run-1 run-2
    """


@project.command(name="list")
@json_option
def list_projects(as_json: bool) -> None:
    """List the projects, with the number of runs in each.

    \b
    Example:
      tailboard project list
    """
    found = list(Client().items("/projects"))
    if as_json:
        print_json({"projects": found})
    elif found:
        rows = ([each["name"], str(each["runs"]), each["url"]] for each in found)
        print_table(["Project", "Runs", "Overview"], rows)
    else:
        click.echo("There are no projects yet. Watching a run makes one.", err=True)


@project.command()
@click.argument("name", metavar="PROJECT")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
def move(name: str, runs: tuple[str, ...]) -> None:
    """Move runs to a project, which is made if it does not exist.

    \b
    Example:
      tailboard project move ablations run-1 run-2
    """
    moved_to = Client().post(f"{_path(name)}/runs", {"runs": runs})
    click.echo(f"The project {moved_to['name']} now has {counted(moved_to['runs'], 'run')}.")


@project.command()
@click.argument("old")
@click.argument("new")
def rename(old: str, new: str) -> None:
    """Rename a project. Its runs keep their names and addresses.

    \b
    Example:
      tailboard project rename mandala-rl 'Self-play'
    """
    renamed = Client().send("PATCH", _path(old), json={"name": new})
    click.echo(f"Renamed {old} to {renamed['name']}.")


@project.command()
@click.argument("name", metavar="PROJECT")
def delete(name: str) -> None:
    """Delete a project that has no runs, with its channels and saved views.

    \b
    Example:
      tailboard project delete ablations
    """
    Client().send("DELETE", _path(name))
    click.echo(f"Deleted {name}.")
