"""The table, the viewer and the report in Firefox and in WebKit, through their own drivers."""

import contextlib
import os
import shutil
import subprocess

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import onze
import onze_agents
from web_table import web_table

pytestmark = pytest.mark.slow


def needed(program):
    return shutil.which(program) or pytest.skip(f"needs {program} on PATH")


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = needed("firefox")
    options.add_argument("--headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(needed("geckodriver")))


@contextlib.contextmanager
def webkit():
    """It has no headless mode, so it gets a screen in memory."""
    driver = needed("WebKitWebDriver")
    command = [needed("Xvfb"), "-displayfd", "1", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            display = {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            service = webdriver.WebKitGTKService(driver, env=os.environ | display)
            with webdriver.WebKitGTK(service=service) as browser:
                yield browser
        finally:
            screen.terminate()


@pytest.fixture(scope="module", params=[firefox, webkit], ids=["Firefox", "WebKit"])
def browser(request):
    with request.param() as browser:
        browser.set_window_size(1300, 900)
        yield browser


def find(browser, selector, words=""):
    """The first such element, once it is shown with these words."""

    def shown(_):
        element = browser.find_element(By.CSS_SELECTOR, selector)
        return element.is_displayed() and words in element.text and element

    # Each driver fails in its own way while a page is loaded or drawn again.
    wait = WebDriverWait(browser, 120, 0.1, [WebDriverException])
    return wait.until(shown, f"no {selector} with {words!r}")


def press(browser, key):
    ActionChains(browser).send_keys(key).perform()


def test_a_match_is_played_and_reviewed(browser):
    options = {"target_score": 12, "deck": [1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1]}
    with web_table("counter", seed=2, seat=1, **options) as table:
        browser.get(table.opened)
        while (first := find(browser, "#turn button")).text != "Review the game":
            first.click()
        find(browser, "#turn", "won the match")
        first.click()
        find(browser, "#summary h2", "You")
        find(browser, "#graph .plot")
    assert onze.Game.from_record(table.record).actor == onze.OVER


def test_the_viewer_steps_through_a_match(browser, tmp_path):
    records = onze_agents.compare("random", against="counter", games=2, keep_games=True).records
    games = onze_agents.replay(records, policy="counter", method="search")
    games.save(tmp_path / "games.html")
    browser.get((tmp_path / "games.html").as_uri())
    find(browser, ".grid button")
    browser.execute_script("arguments[0].focus()", find(browser, "#view"))  # as after a choice
    for page in games.pages:
        find(browser, "#place", page.split("--- ")[1].partition(" of")[0])
        press(browser, Keys.ARROW_RIGHT)
    find(browser, "#news", "won the match")
    assert find(browser, "#view").get_property("value") == "all"
    press(browser, "n")
    WebDriverWait(browser, 120).until(lambda _: "#game=2" in browser.current_url)


def test_a_reports_leak_opens_in_the_viewer(browser, tmp_path):
    game = {"episode": "round", "deck": [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1]}
    findings = onze_agents.compare("random", exploitability=True, **game)
    findings.save(tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    find(browser, ".leak .card.made")
    browser.find_elements(By.CSS_SELECTOR, ".leak button")[2].click()
    browser.switch_to.frame(find(browser, "iframe"))
    find(browser, ".verdict", str(findings.exploitability["random"].leaks[2]))
    browser.switch_to.default_content()
