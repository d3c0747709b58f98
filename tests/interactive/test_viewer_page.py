"""The viewer and the report in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

import onze
import onze_agents
from onze_agents.cli import main
from web_table import fits

pytestmark = pytest.mark.slow
NAME = "</script><img src=x onerror=alert(1)> $assets"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    findings = onze_agents.compare({NAME: "random"}, against="greedy", games=6, keep_games=True)
    records, file = list(findings.records), tmp_path_factory.mktemp("viewer") / "games.html"
    onze_agents.replay(records, policy="ppo", method="search").save(file)
    return file.as_uri(), records, onze_agents.review(records, method="search").games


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


@pytest.mark.parametrize("name", [NAME, "greedy"], ids=["first", "second"])
def test_a_key_goes_through_the_mistakes_of_the_lists_player(open_page, archive, name):
    address, records, reviews = archive
    marked = [[move for move in review.moves if move.mark] for review in reviews]
    index = max(range(6), key=lambda i: (len({move.seat for move in marked[i]}), len(marked[i])))
    seat = records[index]["players"].index(name)
    own = [move.number for move in marked[index] if move.seat == seat]
    assert 0 < len(own) < len(marked[index])
    page = open_page(f"{address}#game={index + 1}")
    page.locator(".players").get_by_role("button", name=name).click()
    page.keyboard.press("End")
    assert page.locator("#graph .glyph").count() == len(marked[index])
    for number in [*own, own[0]]:
        page.keyboard.press("m")
        expect(page.locator("#place")).to_have_text(f"Before move {number}")
        expect(page.locator("#moves h2")).to_have_text(f"The moves for Player {seat} ({name})")


def test_the_list_sorts_by_result_and_by_chance_thrown_away(open_page, archive):
    address, records, reviews = archive
    own = [
        review.seats[record["players"].index(NAME)]
        for record, review in zip(records, reviews, strict=True)
    ]
    page = open_page(address)
    page.locator(".players").get_by_role("button", name=NAME).click()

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


def page_of(records, folder, **arguments):
    onze_agents.replay(records, **arguments).save(folder / "games.html")
    return (folder / "games.html").as_uri()


def test_sorting_a_scrolled_list_shows_its_top_and_arrows_move_in_it(open_page, archive, tmp_path):
    page = open_page(page_of(archive[1] * 5, tmp_path, grades=False), height=600)
    rows = page.locator("#games [scope=row]")
    rows.last.click()
    expect(rows.first).not_to_be_in_viewport()
    page.get_by_role("button", name="Result").click()
    expect(rows.first).to_be_in_viewport()
    rows.first.get_by_role("button").click()
    for key, place in [("ArrowDown", 1), ("ArrowDown", 2), ("ArrowUp", 1)]:
        page.keyboard.press(key)
        expect(rows.nth(place).get_by_role("button")).to_be_focused()
        expect(page.locator("#games [aria-current] th")).to_have_text(rows.nth(place).inner_text())


def test_an_arrow_steps_on_after_a_view_was_chosen(open_page, archive):
    page = open_page(archive[0])
    page.locator("#view").focus()
    page.select_option("#view", "mover")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#place")).not_to_have_text("Before move 1")
    expect(page.locator("#view")).to_have_value("mover")


def test_a_link_to_what_the_page_lacks_gets_a_notice(open_page, archive):
    for link, words in [
        ("game=99&move=2", "no game 99, so it shows game 1, before move 2"),
        ("game=2&move=999", "no move 999 in this game, so it shows game 2, before move 1"),
        ("game=2&view=7", "no view 7"),
    ]:
        page = open_page(f"{archive[0]}#{link}")
        expect(page.get_by_role("alert")).to_contain_text(words)
        page.keyboard.press("ArrowRight")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_strangers_message_and_a_resized_window_change_nothing(open_page, tmp_path):
    records = [{"cards": [1, 2, 3, 4, 11]}] * 2
    page = open_page(page_of(records, tmp_path, method="search") + "#game=2&view=0")
    page.get_by_role("button", name="Show all").click()
    before = page.locator("main").inner_text()
    page.set_viewport_size({"width": 1280, "height": 500})
    page.evaluate(
        """async () => {
            for (const data of [{}, null, "game=1"]) postMessage(data, "*");
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        }"""
    )
    assert page.locator("main").inner_text() == before
    expect(page).to_have_url(re.compile("#game=2&move=1&view=0"))


@pytest.mark.parametrize("width", [1280, 390])
def test_no_name_is_cut_short(open_page, tmp_path, width):
    paths = [f"runs/an_experiment_with_a_long_name/checkpoints/step_{n}.safetensors" for n in "12"]
    record = {"options": {"num_players": 4}, "cards": [1, 2, 3, 4, 5, 7]}
    records = [record | {"players": [paths[0], "counter", paths[1], "random"]}] * 2
    page = open_page(page_of(records, tmp_path, grades=False), width)
    names = page.locator(".player, .players button, #title")
    assert {*paths, "counter"} <= set(names.all_inner_texts())
    assert names.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    assert fits(page)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A folder with a report and its leaks, and those leaks."""
    folder = tmp_path_factory.mktemp("report")
    findings = onze_agents.compare({NAME: "greedy"}, exploitability=True, variant="small")
    findings.save(folder / "report.html")
    findings.save(folder / "leaks.jsonl", "leaks")
    return folder, findings.exploitability[NAME].leaks


def expect_at(leak, viewer):
    expect(viewer.locator(".verdict")).to_have_text(str(leak))
    expect(viewer.locator("#place")).to_have_text(f"Before move {len(leak.record['actions']) + 1}")
    expect(viewer.locator(".seat.to-move .player")).to_have_text(NAME)


def test_a_file_of_leaks_opens_each_at_its_decision(open_page, report):
    folder, leaks = report
    assert main(["replay", str(folder / "leaks.jsonl"), "--html", str(folder / "leaks.html")]) == 0
    page = open_page((folder / "leaks.html").as_uri())
    expect(page.locator("#games")).not_to_contain_text("unfinished")
    assert any(leak.record["actions"] for leak in leaks)
    for leak in leaks:
        expect_at(leak, page)
        page.keyboard.press("n")


def test_each_leak_of_a_report_is_drawn_and_opens_at_its_decision(open_page, report):
    folder, leaks = report
    page = open_page((folder / "report.html").as_uri(), height=500)
    frame = page.frame_locator("iframe")
    expect(page.locator(".leak")).to_have_count(5)
    for part, leak in zip(page.locator(".leak").all(), leaks, strict=False):
        expect(part.locator(".card.made b")).to_have_text(str(onze.ACTIONS[leak.move].card))
        expect(part.locator(".others .hand .card.back")).to_have_count(1)
        part.get_by_role("button", name="Open it in the viewer").click()
        expect_at(leak, frame)
        expect(frame.locator("#moves .tag", has_text="better")).to_have_count(1)
        expect(frame.locator("h1")).to_be_in_viewport()
        frame.locator("#log").evaluate("log => log.scrollIntoView()")
        expect(frame.locator("h1")).not_to_be_in_viewport()
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()


def test_the_report_and_the_viewer_have_one_look_by_day_and_by_night(open_page, report, archive):
    def look(page, scheme):
        page.emulate_media(color_scheme=scheme)
        return page.evaluate(
            """["body", ".panel", ".table", ".note", "td"]
                .map(part => getComputedStyle(document.querySelector(part)))
                .map(style => [style.color, style.background, style.fontFamily])"""
        )

    pages = open_page((report[0] / "report.html").as_uri(), 390), open_page(archive[0], 390)
    light, dark = ([look(page, scheme) for page in pages] for scheme in ("light", "dark"))
    assert light[0] == light[1] != dark[0] == dark[1]
    assert fits(pages[0])


def as_jupyterlab_shows(file, open_page, sandbox="allow-scripts allow-popups"):
    """Its viewer of HTML files has them in a frame, under a blob's address and without forms."""
    content = json.dumps(file.read_text(encoding="utf-8")).replace("<", "\\u003c")
    file.with_name("lab.html").write_text(
        f"""<iframe sandbox="{sandbox}" width="1200" height="700"></iframe><script>
        const blob = new Blob([{content}], {{ type: "text/html" }});
        document.querySelector("iframe").src = URL.createObjectURL(blob);</script>"""
    )
    return open_page(file.with_name("lab.html").as_uri()).frame_locator("iframe")


def test_both_pages_work_in_jupyterlabs_frame(open_page, report, archive, tmp_path):
    page_of(archive[1][0], tmp_path, grades=False)
    viewer = as_jupyterlab_shows(tmp_path / "games.html", open_page)
    viewer.locator("#last").click()
    expect(viewer.locator("#news")).to_contain_text("won the match")
    trusted = as_jupyterlab_shows(report[0] / "report.html", open_page)
    trusted.get_by_role("button", name="Open it in the viewer").nth(1).click()
    expect_at(report[1][1], trusted.frame_locator("iframe"))
    trusted.get_by_role("button", name="Close").click()
    expect(trusted.locator("dialog")).to_be_hidden()
    untrusted = as_jupyterlab_shows(report[0] / "report.html", open_page, sandbox="")
    expect(untrusted.locator(".leak .table").first).to_contain_text("Deck: ")
    expect(untrusted.get_by_role("button")).to_have_count(0)


def test_the_viewer_works_inside_a_notebooks_frame(open_page, archive, tmp_path):
    game = onze_agents.replay(archive[1][0], grades=False)
    (tmp_path / "cell.html").write_text(game._repr_html_(), encoding="utf-8")
    page = open_page((tmp_path / "cell.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#last").click()
    expect(frame.locator("#news")).to_contain_text("won the match")
    assert page.locator("details pre").text_content() == str(game)  # for an untrusted notebook
