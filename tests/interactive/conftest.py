import shutil

import pytest

PATIENCE = 120_000  # ms, since a first review compiles


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def open_page(chromium):
    """Opens an address. No page may have an error, or fetch anything from elsewhere."""
    # With reduced motion, the table plays at its quicker pace.
    context = chromium.new_context(reduced_motion="reduce", ignore_https_errors=True)
    context.set_default_timeout(PATIENCE)
    faults = []

    def open_page(address, width=1280, height=800):
        own = (address.partition("#")[0], "data:", "blob:")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert faults == []
