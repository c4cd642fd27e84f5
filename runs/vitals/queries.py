"""The latest vitals of a host, as pages, the API and messages give them."""

from dataclasses import dataclass

from runs.hosts.models import Host
from runs.models import Run
from runs.vitals import prices
from runs.vitals.models import Disk, Gpu, GpuStatus, Usage


@dataclass(frozen=True, slots=True)
class Vitals:
    # None until `nvidia-smi` has been tried.
    gpu_status: GpuStatus | None
    gpus: list[Gpu]
    trainers: list[Usage]
    disks: list[Disk]
    dollars_per_hour: float | None


def latest(host: Host, run: Run | None = None) -> Vitals:
    """With `run`, the other runs' trainers are left out."""
    usages = Usage.objects.filter(run=run) if run else Usage.objects.filter(run__host=host)
    return Vitals(
        GpuStatus.objects.filter(host=host).first(),
        list(Gpu.objects.filter(host=host)),
        list(usages.select_related("run").order_by("run__name")),
        list(Disk.objects.filter(host=host)),
        prices.current(host),
    )


def current_use(run: Run) -> str:
    """What the run's trainer and its host's GPUs are doing, in sentences. Empty if unknown."""
    found, sentences = latest(run.host, run), []
    if run.slurm_job and not found.trainers:
        # The job runs on another node, so this host's GPUs say nothing about it.
        return ""
    for usage in found.trainers:
        if usage.is_recent and (cores := usage.cpu_cores) is not None:
            amount = f"{cores:.0%} of a CPU core" if cores < 1.5 else f"{cores:.1f} CPU cores"
            sentences.append(f"The trainer uses {amount}.")
    if found.gpus and found.gpu_status and found.gpu_status.is_recent:
        use = [gpu.utilization_percent for gpu in found.gpus]
        if known := [percent for percent in use if percent is not None]:
            low, high = min(known), max(known)
            amount = f"{high:g}%" if low == high else f"{low:g}% to {high:g}%"
            subject = "GPU is" if len(use) == 1 else "GPUs are"
            sentences.append(f"The host's {subject} {amount} busy.")
        sentences.append(found.gpu_status.problem)
    return " ".join(filter(None, sentences))
