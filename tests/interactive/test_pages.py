"""The viewer and the table in Chromium, through whole games."""

import itertools
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

import onze
import onze_agents
from web_table import web_table

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH"),
]
expect.set_options(timeout=120_000)  # a first review compiles
NAME = "</script><img src=x onerror=alert(1)> $assets"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def open_page(browser, monkeypatch):
    """Opens an address. No page may have an error, or fetch anything from elsewhere."""
    monkeypatch.setattr("webbrowser.open", lambda address: None)
    context, faults = browser.new_context(), []

    def open_page(address, width=1280):
        own = (address.partition("#")[0], "data:")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    findings = onze_agents.compare({NAME: "random"}, against="counter", games=6, keep_games=True)
    records, file = list(findings.records), tmp_path_factory.mktemp("viewer") / "games.html"
    onze_agents.replay(records, policy="ppo", method="search").save(file)
    return file.as_uri(), records, onze_agents.review(records, method="search").games


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1280, 360])
def test_keys_step_through_a_whole_game(open_page, archive, width):
    address, records, _ = archive
    page = open_page(address, width)
    moves = []
    for _ in onze_agents.replay(records[0]).pages:
        if page.locator("#moves .played th").count():
            moves.append(page.locator("#moves .played th").inner_text())
        assert fits(page)
        page.keyboard.press("ArrowRight")
    cards = [int(re.match(r"\d+", words)[0]) for words in moves]
    assert cards == [onze.ACTIONS[number].card for number in records[0]["actions"]]
    expect(page.locator("#news")).to_contain_text("won the match")
    expect(page.locator("#summary")).to_contain_text(f"Player 0 ({NAME})")
    assert page.locator("img").count() == 0


def test_a_seats_view_hides_the_other_hand_and_a_link_restores_it(open_page, archive):
    page = open_page(archive[0] + "#game=2&move=1")
    expect(page.locator("#place")).to_have_text("Before move 1")
    assert page.locator(".hand .back").count() == 0
    page.select_option("#view", "1")
    linked = open_page(page.locator("#link").evaluate("link => link.href"))
    expect(linked.locator(".hand .back")).to_have_count(2)
    expect(linked.locator("#games [aria-current] th")).to_have_text("2")
    expect(linked.locator("#moves")).to_be_hidden()


def test_a_key_goes_from_mistake_to_mistake(open_page, archive):
    address, _, reviews = archive
    marked = [[move.number for move in review.moves if move.mark] for review in reviews]
    index = marked.index(max(marked, key=len))
    page = open_page(f"{address}#game={index + 1}")
    page.keyboard.press("End")
    assert page.locator("#graph .glyph").count() == len(marked[index]) > 1
    for number in marked[index]:
        page.keyboard.press("m")
        expect(page.locator("#place")).to_have_text(f"Before move {number}")


def test_the_list_sorts_by_result_and_by_chance_thrown_away(open_page, archive):
    address, records, reviews = archive
    own = [
        review.seats[record["players"].index(NAME)]
        for record, review in zip(records, reviews, strict=True)
    ]
    page = open_page(address)
    page.select_option("#games select", NAME)

    def sorted_by(column):
        page.get_by_role("button", name=column).click()
        return [own[int(n) - 1] for n in page.locator("#games [scope=row]").all_inner_texts()]

    assert sorted_by("Thrown away") == sorted(own, key=lambda seat: -seat.total_loss)
    assert [seat.result for seat in sorted_by("Result")] == sorted(seat.result for seat in own)


def test_arrow_keys_move_within_the_grid_of_hands(open_page, archive):
    page = open_page(archive[0])
    page.locator(".grid button").first.click()
    page.keyboard.press("ArrowRight")
    second = page.locator(".grid button").nth(1)
    expect(second).to_be_focused()
    expect(page.locator(".chosen")).to_contain_text(second.get_attribute("aria-label"))
    expect(page.locator("#place")).to_have_text("Before move 1")


def test_the_viewer_works_inside_a_notebooks_frame(open_page, archive, tmp_path):
    game = onze_agents.replay(archive[1][0], grades=False)
    (tmp_path / "cell.html").write_text(game._repr_html_(), encoding="utf-8")
    frame = open_page((tmp_path / "cell.html").as_uri()).frame_locator("iframe")
    frame.locator("#last").click()
    expect(frame.locator("#news")).to_contain_text("won the match")


def test_each_leak_of_a_report_opens_at_its_decision(open_page, tmp_path):
    findings = onze_agents.compare({NAME: "greedy"}, exploitability=True, variant="small")
    findings.save(tmp_path / "report.html")
    page = open_page((tmp_path / "report.html").as_uri())
    buttons = page.get_by_role("button", name="Open it in the viewer").all()
    assert len(buttons) == 5
    for button, leak in zip(buttons, findings.exploitability[NAME].leaks, strict=False):
        button.click()
        frame = page.frame_locator("iframe")
        expect(frame.locator(".verdict")).to_have_text(str(leak))
        expect(frame.locator("#place")).to_have_text(
            f"Before move {len(leak.record['actions']) + 1}"
        )
        frame.locator("#back").press("Escape")
        expect(page.locator("dialog")).to_be_hidden()


def play_to_the_end(page, press):
    """Press the first button that the turn's panel offers, until the game is over."""
    pressed = []
    for _ in itertools.count():
        first = page.locator("#turn button").first
        pressed.append(first.inner_text(timeout=120_000))
        assert fits(page)
        if pressed[-1] == "Review the game":
            return pressed
        press(first)


@pytest.mark.parametrize(("players", "width"), [(2, 1280), (3, 800), (4, 360)])
def test_a_match_is_played_by_clicking_and_then_reviewed(open_page, players, width):
    options = {
        "num_players": players,
        "target_score": 12,
        "deck": [1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1],
    }
    with web_table("counter", seed=2, seat=1, **options) as table:
        page = open_page(table.address, width)
        pressed = play_to_the_end(page, lambda button: button.click())
        expect(page.locator("#turn")).to_contain_text("won the match")
        page.get_by_role("button", name="Review the game").click()
        expect(page.locator("#graph")).to_be_visible()
        expect(page.locator("#place")).to_have_text("Before move 1")
    story = onze_agents.replay(table.record).pages
    assert pressed.count("Next round") == sum("After move" in text for text in story) - 1 > 0


def test_a_round_is_played_by_keyboard_alone(open_page):
    with web_table("counter", seed=1, seat=0, episode="round") as table:
        page = open_page(table.address)
        play_to_the_end(page, lambda _: page.keyboard.press("Enter"))
    assert onze.Game.from_record(table.record).actor == onze.OVER


def test_a_double_click_plays_once_and_other_tabs_and_reloads_follow(open_page):
    options = {"episode": "round", "deck": [0, 4, 0, 0, 0, 0, 4, 0, 0, 0, 0]}
    with web_table("counter", seed=1, seat=0, **options) as table:
        page, other_tab = open_page(table.address), open_page(table.address)
        page.get_by_role("button", name="Hint").click()
        expect(other_tab.locator("#moves")).to_contain_text("Chance of winning")
        page.locator(".choosing > .seat .hand .card").first.dblclick()
        for each in (page, other_tab):
            expect(each.locator("#place")).to_have_text("Before move 3")
        page.reload()
        expect(page.locator("#place")).to_have_text("Before move 3")
        assert table.state()["position"].endswith("-2")
        page.get_by_role("button", name="New game").click()
        expect(other_tab.locator("#place")).to_have_text("Before move 1")
        page.get_by_role("button", name="Leave").click()
        expect(page.locator("#turn")).to_contain_text("You have left")


def test_leaving_waits_for_a_slow_opponent(open_page):
    may_answer = threading.Event()

    def slow(observations, masks):
        may_answer.wait(60)
        return masks / masks.sum(axis=1, keepdims=True)

    slow.observation = "features"
    with web_table(slow, seed=1, seat=1) as table:
        page = open_page(table.address)
        expect(page.locator("#turn")).to_contain_text("Player 0 is to move")
        page.get_by_role("button", name="Leave").click()
        may_answer.set()
        expect(page.locator("#turn")).to_contain_text("You have left")


def test_the_page_pauses_when_the_command_has_stopped(open_page):
    with web_table("counter", seed=4, seat=3, num_players=4) as table:
        page = open_page(table.address)
        page.route("**/advance", lambda route: route.abort())
        page.reload()
        expect(page.locator("#turn")).to_contain_text("The game waits for you")
        page.unroute("**/advance")
        page.get_by_role("button", name="Back to the game").click()
        expect(page.locator("#turn")).to_contain_text("Play which card?")
