"""Vast.ai's list of instances, in version 1 of its API."""

from pydantic import BaseModel, Field

from runs.hosts.models import MachineState
from runs.providers.listing import ListedMachine, Page, Provider, destination, gpu_summary

_STATES = {
    None: MachineState.STARTING,
    "created": MachineState.STARTING,
    "loading": MachineState.STARTING,
    "rebooting": MachineState.STARTING,
    "running": MachineState.RUNNING,
    "stopped": MachineState.STOPPED,
    "exited": MachineState.STOPPED,
    "offline": MachineState.FAILED,
}


class _Port(BaseModel):
    number: str | int | None = Field(None, alias="HostPort")


class _Instance(BaseModel):
    id: int
    label: str | None = None
    actual_status: str | None
    gpu_name: str | None = None
    num_gpus: int | None = None
    dph_total: float | None = None
    public_ipaddr: str | None = None
    ports: dict[str, list[_Port] | None] | None = None
    ssh_host: str | None = None
    ssh_port: int | None = None
    image_runtype: str | None = None
    start_date: float | None = None


class _Reply(BaseModel):
    instances: list[_Instance]
    next_token: str | None = None


def parse(body: bytes) -> Page:
    reply = _Reply.model_validate_json(body)
    return Page(list(map(_machine, reply.instances)), reply.next_token or "")


def _machine(instance: _Instance) -> ListedMachine:
    published = (instance.ports or {}).get("22/tcp")
    proxy_port = instance.ssh_port
    if proxy_port and "jupyter" in (instance.image_runtype or ""):
        # Jupyter then has the port that is listed.
        proxy_port += 1
    return ListedMachine(
        provider_id=str(instance.id),
        name=instance.label or "",
        state=_STATES.get(instance.actual_status, MachineState.UNKNOWN),
        gpus=gpu_summary(instance.num_gpus, instance.gpu_name),
        dollars_per_hour=instance.dph_total,
        direct=destination("root", instance.public_ipaddr, published[0].number)
        if published
        else "",
        proxy=destination("root", instance.ssh_host, proxy_port),
        started=str(instance.start_date or ""),
    )


PROVIDER = Provider(
    "Vast.ai",
    "/api/v1/instances/",
    {"limit": "25", "order_by": '[{"col":"id","dir":"asc"}]'},
    "after_token",
    parse,
    # It allows one request a second.
    seconds_between_pages=1,
)
