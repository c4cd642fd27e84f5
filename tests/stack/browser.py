import os
import shutil
from pathlib import Path

import pytest

_NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"]


def launch(playwright):
    """Chromium from the PATH, else Playwright's own. CI may not go without one."""
    found = [*filter(None, map(shutil.which, _NAMES)), playwright.chromium.executable_path]
    if not Path(found[0]).exists():
        reason = "no Chromium: install it, or run `playwright install chromium`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return playwright.chromium.launch(executable_path=found[0])


def open_page(browser, **options):
    """A page with cookies of its own. Its `console_errors` fail the test unless it clears them."""
    page = browser.new_context(**{"viewport": {"width": 1280, "height": 900}, **options}).new_page()
    page.set_default_timeout(60_000)
    page.console_errors = []
    page.on("pageerror", lambda error: page.console_errors.append(str(error)))

    def note(message):
        if message.type == "error":
            page.console_errors.append(f"{message.text} ({message.location['url']})")

    page.on("console", note)
    return page
