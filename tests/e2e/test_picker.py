"""The watch form, filled in by clicking alone."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browsing import append
from tests.stack.wait import until
from tests.support.folders import write, write_events
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e


def test_files_a_repo_and_its_config_are_picked_and_unpicked(instance, browse, tmp_path):
    repo, folder = GitRepo(tmp_path / "project"), tmp_path / "picked-run"
    repo.commit({"configs/base.yaml": "lr: 1\n", "configs/wrong.yaml": "lr: 2\n"})
    folder.mkdir()
    (folder / "live.yaml").write_text("lr: 1\n")
    for name in ("train", "wrong"):
        append(folder / f"{name}.jsonl", [{"step": 1, "loss": 1}])
    page = browse("/watch/?host=local")

    def button(value, use):
        return page.locator(f'button[data-use="{use}"][value="{value}"]')

    def field(name):
        return page.locator(f"#id_{name}")

    page.get_by_label("Folder or file on the host").fill(str(folder))
    page.keyboard.press("Enter")
    wrong, config = button(folder / "wrong.jsonl", "log"), button(folder / "live.yaml", "config")
    for pick in (wrong, config, wrong, config):
        pick.click()
    for name in ("logs", "config", "name"):
        expect(field(name)).to_have_value("")
    for pick in (wrong, config, button(folder / "train.jsonl", "log")):
        pick.click()
    expect(wrong).to_have_attribute("aria-pressed", "true")
    field("logs").fill(str(folder / "train.jsonl"))
    expect(wrong).to_have_attribute("aria-pressed", "false")

    page.get_by_label("A repo to browse").fill(str(repo.folder / "configs"))
    page.keyboard.press("Enter")
    page.locator("#repo-picker").get_by_role("button", name="configs", exact=True).click()
    for name in ("wrong", "base", "wrong"):
        button(f"configs/{name}.yaml", "repo_configs").click()
    expect(field("repo")).to_have_value(str(repo.folder))
    expect(field("repo_configs")).to_have_value("configs/base.yaml")
    button(repo.folder, "repo").click()
    expect(field("repo")).to_have_value("")
    expect(field("repo_configs")).to_have_value("")
    button("configs/base.yaml", "repo_configs").click()
    page.get_by_role("button", name="Start watching").click()

    page.wait_for_url("/runs/picked-run/")
    until(lambda: instance.api.get("/runs/picked-run").json()["drift_state"] == "in_sync")


def test_a_folder_is_previewed_and_watched_as_a_run_or_a_group(instance, browse, tmp_path):
    sweep = tmp_path / "picked-sweep"
    for number, rate in enumerate((0.25, 0.5)):
        write_events(sweep / f"version_{number}", [1, 2])
        write(sweep / f"version_{number}/hparams.yaml", f"picked: {rate}\n")
    page = browse("/watch/?host=local")
    picker = page.locator("#picker")

    page.get_by_label("Folder or file on the host").fill(str(sweep / "version_0"))
    page.keyboard.press("Enter")
    expect(picker).to_contain_text("This folder is one run (Lightning, TensorBoard).")
    picker.get_by_role("button", name="Up", exact=True).click()
    expect(picker).to_contain_text("This folder holds 2 runs")
    picker.get_by_role("button", name="Use this folder").click()
    page.get_by_role("button", name="Start watching").click()

    page.wait_for_url("/?group=picked-sweep")
    expect(page.locator("main")).to_contain_text(f"adds every run that appears in {sweep}")
    until(lambda: instance.api.get("/runs/picked=0.5").json()["rows"] == 2)
    page.get_by_role("link", name="Edit or delete the group picked-sweep").click()
    page.get_by_role("button", name="Save the folder").click()
    expect(page.locator("main")).to_contain_text("The group picked-sweep is saved.")


def test_a_listing_that_cannot_be_loaded_says_why_and_can_be_tried_again(browse):
    page = browse("/watch/?host=local")
    path = page.get_by_label("Folder or file on the host")
    path.fill("/usr")
    page.route("**/watch/files/*", lambda route: route.abort())

    page.keyboard.press("Enter")

    expect(page.locator("#picker")).to_contain_text("Tailboard does not answer.")
    page.unroute("**/watch/files/*")
    page.get_by_role("button", name="Try again").click()
    expect(path).to_have_value("/usr")
    page.console_errors.clear()
