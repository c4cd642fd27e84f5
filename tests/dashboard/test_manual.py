"""The manual names everything that a user can set or run, and its links lead somewhere."""

import re
from pathlib import Path

import click
import pytest

from tests.stored.interface import commands, setting_names

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize(
    ("line", "command"), commands(), ids=lambda value: getattr(value, "name", "")
)
def test_every_command_is_in_the_manual_with_its_options_and_has_an_example(line, command):
    told = "\n".join(text for text in MANUAL.splitlines() if line in text)
    options = [max(p.opts, key=len) for p in command.params if isinstance(p, click.Option)]

    assert told
    assert [option for option in options if option not in told] == []
    assert line in command.help


def test_every_setting_is_in_the_manual():
    settings = setting_names()

    assert len(settings) > 5
    assert [name for name in settings if name not in MANUAL] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_every_page_is_linked(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_to_a_section_leads_to_a_heading():
    broken = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
        if anchor not in anchors(page.parent / (file or page.name))
    ]

    assert broken == []
