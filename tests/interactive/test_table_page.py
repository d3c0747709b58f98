"""The table in Chromium, through whole games."""

import re
import threading

import pytest
from playwright.sync_api import expect

import onze
import onze_agents
from bot_helpers import deck_of
from onze_agents.policies.scripted import RandomPolicy
from proxy import proxy
from web_table import fits, web_table

pytestmark = pytest.mark.slow


def choose(page, name):
    page.locator("#turn").get_by_role("button", name=name).click()


def own_card(page, value):
    return page.locator(f".choosing > .seat .hand [data-value='{value}']")


def play_to_the_end(page, press):
    """Press the first button that the turn's panel offers, until the game is over."""
    pressed = []
    while True:
        first = page.locator("#turn button").first
        pressed.append(first.inner_text())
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
    story = onze_agents.replay(table.record).pages
    assert pressed.count("Next round") == sum("After move" in text for text in story) - 1 > 0


def test_a_round_is_played_by_keyboard_alone(open_page):
    with web_table("counter", seed=1, seat=0, episode="round") as table:
        page = open_page(table.address)
        play_to_the_end(page, lambda _: [page.keyboard.press(key) for key in ("Tab", "Enter")])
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
    with web_table("counter", seed=10, seat=0, num_players=4) as table:
        page = open_page(table.address)
        page.route("**/advance", lambda route: route.abort())
        table.play_a_move()
        expect(page.locator("#turn")).to_contain_text("The game waits for you")
        page.unroute("**/advance")
        choose(page, "Go on")
        expect(page.locator("#log .told-move").nth(1)).to_be_visible()


def test_a_late_answer_from_before_a_move_does_not_take_the_move_back(open_page):
    with web_table("counter", seed=11, seat=0) as table:
        page, before, moves, polls = open_page(table.address), table.state(), [], []
        page.route("**/move", lambda route: moves.append(route))
        choose(page, "Play 6")
        page.route("**/state", lambda route: route.abort() if polls else polls.append(route))
        page.wait_for_event("requestfailed")
        moves[0].continue_()
        expect(page.locator("#turn")).to_contain_text("Next round")
        polls[0].fulfill(json=before)
        page.wait_for_event("requestfailed")  # the next poll, a second later
        assert page.locator("#turn button").inner_text() == "Next round"


def test_a_lost_move_and_an_opponents_warning_stay_on_the_page(open_page):
    doubtful = RandomPolicy()
    doubtful.figure_warnings = ["it was trained on other rules"]
    with web_table(doubtful, seed=4, seat=1) as table:
        page = open_page(table.address)
        page.route("**/move", lambda route: route.abort())
        page.locator(".choice").first.click()
        for _ in range(2):
            page.wait_for_event("response", lambda response: response.url.endswith("state"))
        expect(page.get_by_role("alert")).to_contain_text("got no answer")
        page.unroute("**/move")
        page.locator(".choice").first.click()
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.locator("#notices")).to_contain_text("it was trained on other rules")


def test_space_scrolls_and_plays_no_card(open_page):
    with web_table("counter", seed=11, seat=0) as table:
        page = open_page(table.address, 1280, 600)
        expect(page.locator("#turn")).to_contain_text("Play 6")
        page.keyboard.press("Space")
        page.wait_for_function("() => scrollY > 0")
        page.keyboard.press("Enter")
        choose(page, "Hint")
        expect(page.locator("#moves")).to_be_visible()
    assert table.record["actions"] == []


@pytest.mark.parametrize("size", [(390, 720), (1280, 600)])
def test_each_question_is_in_sight_together_with_three_named_opponents(open_page, size):
    with web_table(["counter", "greedy", "random"], seed=5, seat=0) as table:
        page = open_page(table.address, *size)
        names = page.locator(".others .player")
        for card, question in [(3, "Play 3 on whom?"), (11, "Play 11 on whom?"), (0, "Name which")]:
            (own_card(page, card) if card else page.get_by_role("button", name="greedy")).click()
            expect(page.locator("#turn h2")).to_contain_text(question)
            for part in [page.locator("#turn"), *names.all()]:
                expect(part).to_be_in_viewport(ratio=0.99)
        expect(names).to_have_text(["counter", "greedy", "random"])
        sizes = page.locator(".card small:visible").evaluate_all(
            "words => words.map(each => parseFloat(getComputedStyle(each).fontSize))"
        )
        assert min(sizes) >= 10
        choose(page, "Hint")
        expect(page.locator("#moves h2")).to_be_in_viewport()


@pytest.mark.parametrize(("button", "words"), [("Leave", "You have left"), ("New game", "Play")])
def test_giving_up_works_while_another_tab_moves_the_game_on(open_page, button, words):
    with web_table("counter", seed=4, seat=0, num_players=4) as table:
        page, first = open_page(table.address), table.state()["id"]

        def moves_on_first(route):
            table.play_a_move()
            route.continue_()

        expect(page.locator("#turn")).to_contain_text("Play which card?")
        page.route(re.compile("/(leave|new)$"), moves_on_first)
        with page.expect_response(re.compile("/(leave|new)$")) as answer:
            page.get_by_role("button", name=button).click()
        assert (answer.value.json()["id"] == first) == (button == "Leave")
        expect(page.locator("#turn")).to_contain_text(words)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_card_that_would_be_wasted_says_so_and_can_be_taken_back(open_page):
    options = {"episode": "round", "deck": deck_of(3, 3, 3, 3, 7, 7, 7, 7)}
    with web_table("counter", seed=6, seat=1, **options) as table:
        page = open_page(table.address)
        expect(page.get_by_role("button", name="Play 3")).to_contain_text("would do nothing now")
        own_card(page, 3).first.click()
        expect(page.locator(".choice")).to_contain_text("protected, so nothing happens")
        choose(page, "Back")
    assert len(table.record["actions"]) == 1


def test_what_a_2_showed_stays_marked_and_the_others_wait_during_a_pause(open_page):
    with web_table("counter", seed=10, seat=0, num_players=4) as table:
        page = open_page(table.address)
        page.get_by_role("button", name="Pause").click()
        choose(page, "Play 2")
        choose(page, "Player 3")
        expect(page.locator("#turn")).to_contain_text("The game waits for you")
        page.wait_for_event("response", lambda response: response.url.endswith("state"))
        assert table.state()["position"].endswith("-1")
        table.send("advance")  # as another tab would
        page.get_by_role("button", name="Forward").click()  # once the page has heard of it
        expect(page.locator("#place")).to_have_text("Before move 3")
        expect(page.locator(".known")).to_have_text(["11"])
        expect(page.locator(".others .seat").last.locator(".known")).to_be_visible()
        page.keyboard.press("p")
        expect(page.locator("#log .told-move").nth(2)).to_be_visible()


def test_a_reload_shows_the_rounds_result_again_with_its_reason(open_page):
    with web_table("counter", seed=11, seat=0) as table:
        page = open_page(table.address)
        choose(page, "Play 6")
        for _ in range(2):
            expect(page.locator("#news")).to_contain_text("You went out for playing 6")
            expect(page.locator("#turn h2")).to_contain_text("round 1 as the last one left")
            page.reload()
        choose(page, "Next round")
        expect(page.locator("#table")).to_contain_text("Round 2")


@pytest.mark.parametrize("size", [(390, 720), (1280, 600)])
def test_a_review_opens_with_the_persons_summary_and_worst_move(open_page, size):
    with web_table("counter", seed=6, seat=0, episode="round") as table:
        page = open_page(table.address, *size)
        for name in ("Play 2", "Play 6", "Review the game"):
            choose(page, name)
        expect(page.locator("#summary h2")).to_have_text("You")
        expect(page.locator("#summary")).to_be_in_viewport(ratio=0.99)
        worst = page.locator("#summary li")
        expect(worst).to_have_text([re.compile(r"Move 3: 6 .*blunder"), re.compile("Move 1: 2 ")])
        expect(page.locator("#place")).to_have_text("Before move 3")
        worst.last.get_by_role("button").click()
        expect(page.locator("#place")).to_have_text("Before move 1")
        for part in (".verdict", "#table"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"prefix": "/user/ada/proxy/8000", "https": True},
        {"prefix": "/node/n7/8000", "keeps_prefix": True},
    ],
    ids=["a forwarded port", "a hub", "a portal"],
)
def test_a_round_is_played_through_a_proxy_without_the_last_slash(open_page, kind):
    with (
        web_table("counter", seed=1, seat=1, episode="round") as table,
        proxy(table.port, **kind) as address,
    ):
        page = open_page(f"{address}/{table.secret}")
        play_to_the_end(page, lambda button: button.click())
        expect(page.get_by_role("alert")).to_be_hidden()
        table.send("leave")
        expect(page.get_by_role("alert")).to_contain_text("Onze does not answer")
    assert onze.Game.from_record(table.record).actor == onze.OVER


def test_the_file_that_a_browser_is_given_leads_to_the_table(chromium):
    with web_table("counter", seed=1, seat=0) as table, chromium.new_page() as page:
        page.goto(table.opened, wait_until="commit")
        expect(page.locator("#turn")).to_contain_text("Play which card?")
        assert page.url == table.address


def test_a_language_model_is_asked_once_a_move_and_again_after_it_fails(open_page, capsys):
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        if len(prompts) == 1:
            raise TimeoutError("the service is busy")
        return f"Let me think.\n{prompt.splitlines()[-1]}"

    with web_table(onze_agents.TextPolicy(model, episode="round"), seed=1, seat=1) as table:
        page = open_page(table.address)
        expect(page.get_by_role("alert")).to_contain_text("the terminal says why")
        assert "the service is busy" in capsys.readouterr().err
        choose(page, "Go on")
        open_page(table.address)  # a second tab also lets it move
        play_to_the_end(page, lambda button: button.click())
        choose(page, "Review the game")
        expect(page.locator("#summary h2")).to_have_text("You")
    graded = onze_agents.review(table.record).moves
    assert len(prompts) - 1 == sum(move.seat == 0 and not move.forced for move in graded) > 0
    assert "invalid_replies" not in table.record
