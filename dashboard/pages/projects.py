"""The list of projects, and a project's settings: its name and its channels."""

from django.contrib import messages
from django.db.models import Count, Max, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from runs import projects
from runs.accounts.models import Role
from runs.alerts.models import Incident, Kind
from runs.errors import TailboardError
from runs.models import Activity


def project_list(request: HttpRequest) -> HttpResponse:
    is_active = Q(runs__activity=Activity.ACTIVE, runs__archived=False)
    found = projects.listed().annotate(
        active_count=Count("runs", filter=is_active), newest_at=Max("runs__created_at")
    )
    still_open = Incident.objects.filter(resolved_at=None).values_list("run__project")
    incident_counts = dict(still_open.annotate(Count("pk")))
    rows = [(project, incident_counts.get(project.pk, 0)) for project in found]
    return render(request, "projects/list.html", {"rows": rows})


@role_required(Role.ADMIN)
def project_settings(request: HttpRequest, name: str) -> HttpResponse:
    project, error = projects.get_project(name), ""
    if request.method == "POST":
        try:
            projects.rename(project, request.POST.get("name", ""), actor=user_of(request))
        except TailboardError as refusal:
            error = str(refusal)
        else:
            messages.success(request, f"The project is now named {project.name}.")
            return redirect("project_settings", project.name)
    context = {
        "project": project,
        "typed_name": request.POST.get("name", project.name),
        "error": error,
        "has_runs": project.runs.exists(),
        "channels": project.channels.order_by("name"),
        "kinds": Kind.choices,
    }
    return render(request, "projects/settings.html", context)


@require_POST
@role_required(Role.ADMIN)
def delete(request: HttpRequest, name: str) -> HttpResponse:
    projects.delete(projects.get_project(name), actor=user_of(request))
    messages.success(request, f"The project {name} is deleted.")
    return redirect("projects")


urlpatterns = [
    path("projects/", project_list, name="projects"),
    path("projects/<str:name>/settings/", project_settings, name="project_settings"),
    path("projects/<str:name>/delete/", delete, name="project_delete"),
]
