"""The size of the viewer's page and the time that Chromium takes to open it."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import report

import onze_agents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="only draw the manual's picture into this PNG")
    picture = parser.parse_args().picture
    findings = onze_agents.compare(["ppo"], against="counter", games=200, keep_games=True)
    records = list(findings.records)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "games.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 850})
        if picture:
            onze_agents.replay(records[:12], policy="ppo").save(file)
            page.goto(file.as_uri())
            page.get_by_role("button", name="Thrown away").click()
            page.locator("#games [scope=row]").first.click()
            page.keyboard.press("m")
            page.screenshot(path=picture)
            return
        for count in (1, 200):
            start = time.process_time()
            onze_agents.replay(records[:count], policy="ppo", method="search").save(file)
            report(f"Matches graded by search: {count}", f"{time.process_time() - start:.1f} s")
            report("  size", f"{file.stat().st_size / 1000:,.0f} kB")
            page.goto("about:blank")
            start = time.perf_counter()
            page.goto(file.as_uri())
            page.locator("#moves table").wait_for()
            report("  until it is drawn", f"{time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
