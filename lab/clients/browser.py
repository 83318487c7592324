"""The distribution's Chromium, headless, on the lab's LAN."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from lab import host
from lab.cluster import Lab


@contextmanager
def page(lab: Lab) -> Iterator[Page]:
    host.install_tools({"chromium": "chromium", "/usr/share/fonts/truetype/dejavu": "fonts-dejavu-core"})
    program = lab.folder / "chromium"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(lab.on_lan(host.tool("chromium")))} "$@"\n')
    program.chmod(0o700)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        yield browser.new_page(viewport={"width": 1320, "height": 900}, locale="en-GB", timezone_id="UTC")
