"""Headless Chromium, driven by Playwright."""

import contextlib
import shutil

import pytest

PHONE_VIEWPORT = {"width": 390, "height": 844}
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}


@contextlib.contextmanager
def launch_chromium(*flags):
    """Yield a Playwright `Browser`, or skip the test if Chromium is not installed.

    Playwright runs an event loop in the calling thread until the block ends, so a fixture that calls this
    must not have session scope.
    """
    executable = shutil.which("chromium")
    if not executable:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", *flags]) as browser,
    ):
        yield browser
