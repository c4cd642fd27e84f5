import re

import pytest
from playwright.sync_api import expect

from tests.stack.wait import until
from tests.support.gpus import H100, MIG, nvidia_smi  # noqa: F401
from tests.support.launching import launch  # noqa: F401

pytestmark = pytest.mark.e2e


def test_a_pod_s_vitals_and_cost_reach_its_pages(instance, make_sshd, nvidia_smi, launch, browse):  # noqa: F811
    nvidia_smi.prints(H100, MIG)
    launch("python train.py")
    instance.cli("host", "add", "vital-pod", make_sshd(f"SetEnv PATH={nvidia_smi.path}").line)
    instance.cli("watch", "vital", "--host", "vital-pod", "--log", launch.folder / "metrics.jsonl")
    priced = instance.cli("host", "price", "vital-pod", "$2.49")
    assert priced.stdout == "vital-pod costs $2.49 an hour.\n"

    def is_read():
        vitals = instance.api.get("/hosts/vital-pod/vitals").json()
        return vitals["gpus"] and vitals["trainers"] and vitals["disks"]

    until(is_read)
    for path in ("/hosts/vital-pod/", "/runs/vital/vitals/"):
        page = browse(path)
        expect(page.locator("#gpu-0")).to_contain_text("97%")
        expect(page.locator('.chart[data-metric="Trainer memory (GiB)"]')).to_be_attached()
        card = page.locator('.chart[data-metric="GPU temperature (°C)"]')
        card.scroll_into_view_if_needed()
        plot = card.and_(page.locator("[data-drawn]")).locator(".plot")
        lines = plot.evaluate("plot => plot.data.map(({ name, y }) => [name, y[0]])")
        assert lines == [["GPU 0", 61], ["GPU 1", 47]]
    expect(page.locator("#cost")).to_contain_text(re.compile(r"This run has cost .*\$0\.\d\d"))
    instance.cli("host", "pause", "vital-pod")
