"""RunPod's list of pods, in version 2 of its REST API."""

from pydantic import BaseModel, Field

from runs.hosts.models import MachineState
from runs.providers.listing import ListedMachine, Page, Provider, destination, gpu_summary

_STATES = {
    "PROVISIONING": MachineState.STARTING,
    "STARTING": MachineState.STARTING,
    "RUNNING": MachineState.RUNNING,
    "EXITED": MachineState.STOPPED,
    "ERROR": MachineState.FAILED,
}


class _Endpoint(BaseModel):
    host: str
    port: int
    username: str


class _Ssh(BaseModel):
    direct: _Endpoint | None = None
    proxy: _Endpoint | None = None


class _Gpu(BaseModel):
    id: str
    count: int = 1


class _Pod(BaseModel):
    id: str
    name: str | None = None
    status: str
    gpu: _Gpu | None = None
    cost: float | None = None
    ssh: _Ssh | None = None
    started_at: str | None = Field(None, alias="startedAt")


class _Pagination(BaseModel):
    next_cursor: str | None = Field(None, alias="nextCursor")


class _Reply(BaseModel):
    pods: list[_Pod]
    pagination: _Pagination | None = None


def parse(body: bytes) -> Page:
    reply = _Reply.model_validate_json(body)
    machines = [_machine(pod) for pod in reply.pods if pod.status != "TERMINATED"]
    return Page(machines, (reply.pagination and reply.pagination.next_cursor) or "")


def _machine(pod: _Pod) -> ListedMachine:
    ssh = pod.ssh or _Ssh()
    direct, proxy = (
        destination(each.username, each.host, each.port) if each else ""
        for each in (ssh.direct, ssh.proxy)
    )
    return ListedMachine(
        provider_id=pod.id,
        name=pod.name or "",
        state=_STATES.get(pod.status, MachineState.UNKNOWN),
        gpus=gpu_summary(pod.gpu.count, pod.gpu.id) if pod.gpu else "",
        dollars_per_hour=pod.cost,
        direct=direct,
        proxy=proxy,
        started=pod.started_at or "",
    )


PROVIDER = Provider("RunPod", "/v2/pods", {"includeClusterPods": "true"}, "cursor", parse)
