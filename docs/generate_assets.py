"""Regenerates the field table in configuration.md, and report.png from the demo's report."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import lbpnet_jax
from lbpnet_jax.config_schema import format_field_table

DOCS_DIRECTORY = Path(__file__).parent
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--hide-scrollbars",
    "--window-size=1040,1900",
]


def write_field_table() -> None:
    path = DOCS_DIRECTORY / "configuration.md"
    table = f"{format_field_table().strip()}\n"
    path.write_text(re.sub(r"(?<=-->\n\n)(.+\n)+", lambda _: table, path.read_text(), count=1))


def write_report_screenshot() -> None:
    browser = shutil.which("chromium") or sys.exit("The screenshot needs chromium on the PATH.")
    sandbox_flags = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as directory:
        workdir = Path(directory, "run")
        screenshot_path = Path(directory, "screenshot.png")
        lbpnet_jax.train("demo", workdir)
        path_flags = [f"--user-data-dir={directory}", f"--screenshot={screenshot_path}"]
        subprocess.run(
            [browser, *CHROMIUM_FLAGS, *sandbox_flags, *path_flags, workdir / "report.html"], check=True
        )
        Image.open(screenshot_path).convert("RGB").quantize(128).save(
            DOCS_DIRECTORY / "report.png", optimize=True
        )


if __name__ == "__main__":
    write_field_table()
    write_report_screenshot()
