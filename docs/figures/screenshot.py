"""The README's picture: `python docs/figures/screenshot.py WORD CORPUS`. Needs Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from polyseme.analysis import explore

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    explore(*sys.argv[1:]).save_report(report := Path(folder, "report.html"))
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 810}, reduced_motion="reduce")
    page.goto(report.as_uri())
    dots = page.locator("#map g").first.locator("circle").all()
    max(dots, key=lambda dot: dot.bounding_box()["y"]).hover(force=True)  # where it hides least
    page.screenshot(path=Path(__file__).with_name("explorer.png"))
