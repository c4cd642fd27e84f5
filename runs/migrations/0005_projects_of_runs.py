"""Put each run in the project of its repo."""

from typing import Any

from django.db import migrations

from runs import project_names


def place_runs(apps: Any, schema_editor: Any) -> None:
    projects, runs = (apps.get_model("runs", name).objects for name in ("Project", "Run"))

    def project(repo_name: str) -> Any:
        name = repo_name or project_names.DEFAULT
        defaults = {"name": name, "repo_name": repo_name.lower()}
        known = projects.filter(repo_name=repo_name.lower()).first()
        return known or projects.get_or_create(name__iexact=name, defaults=defaults)[0]

    if without_repo := runs.filter(watch__repo=None):
        without_repo.update(project=project(""))
    for repo in apps.get_model("configsync", "Repo").objects.order_by("pk"):
        if watching := runs.filter(watch__repo=repo):
            watching.update(project=project(project_names.of_repo(repo.folder or repo.location)))


class Migration(migrations.Migration):
    dependencies = [("runs", "0004_projects"), ("configsync", "0006_repo_on_host")]

    operations = [migrations.RunPython(place_runs, migrations.RunPython.noop)]
