"""Games as data for the page in `web/`, which only draws them.

A game has a step for each decision and each round's end. Each of its views has a frame for each
step, made by `rendering`. A game that is described for one seat holds that seat's view and that
seat's decisions, and nothing else.
"""

import collections
from collections.abc import Iterable, Sequence

from onze.core.game import Game, checked_options, engine_state
from onze.core.observations import View
from onze.core.policy import is_costly
from onze.core.record import Record
from onze.core.words import (
    CARD_LABELS,
    YOU,
    capitalised,
    card_rule,
    card_words,
    joined,
    move_words,
    player_names,
    printable,
)
from onze.engine.state import OVER
from onze.rendering.scene import Moment, moments
from onze_agents.interactive.advice import (
    SLIP_NOTE,
    Measure,
    MoveValues,
    basis_words,
    figure,
    measure_words,
)
from onze_agents.interactive.decisions import Adviser, warning_lines
from onze_agents.interactive.hidden_cards import card_odds, hand_grid
from onze_agents.interactive.pages import Json
from onze_agents.interactive.reviews import ESTIMATES_NOTE, GradedMove, Review, names_in
from onze_agents.language.prompt import cards_in_play, general_rules

_WORST_MOVES = 3
_LEAK_NOTE = "A leak is valued against the policy itself, with best play afterwards."


def describe_game(
    record: Record,
    seat: int | None = None,
    adviser: Adviser | None = None,
    review: Review | None = None,
    you: int | None = None,
) -> Json:
    """Describe a game for one `seat`, or with every view. The seat `you` is spoken to."""
    course = moments(record)
    game = describe_table(record, course, seat, you)
    names = player_names(len(game["players"]), you)
    graded = {move.number: move for move in review.moves} if review else {}
    actions = dict(enumerate(record["actions"], start=1))
    for step, moment in zip(game["steps"], course, strict=True):
        number = step["move"]
        if number and seat in (None, step["mover"]):
            move = graded.get(number)
            values = move.values if move else None
            if review and number not in actions:
                values = review.next_values
            step["decision"] = describe_decision(
                moment.game, names, values, adviser, actions.get(number), move
            )
    if review:
        seats = range(len(names)) if seat is None else [seat]
        game["graph"] = _graph(game["steps"], review, seats, names)
        game["summaries"] = [
            _summary(game["steps"], review, each, names)
            for each in sorted(seats, key=lambda each: each != you)
        ]
    game["by_player"] = _by_player(game["players"], course[-1].game, seat, review)
    policy, note = record.get("policy"), record.get("note")
    if isinstance(policy, str) and isinstance(note, str) and course[-1].game.legal_actions():
        _show_as_a_leak(game, course[-1], printable(policy), printable(note))
    return game


def _show_as_a_leak(game: Json, end: Moment, policy: str, note: str) -> None:
    """The record stops at a costly decision of this policy, as those of `--save-leaks` do."""
    mover, last = end.game.actor, game["steps"][-1]
    row = {"name": policy, "seat": mover, "result_text": f"Player {mover} to move"}
    if "decision" in last:  # not in another seat's page, which must not learn the hand
        last["decision"]["verdict"] = note
        last["decision"]["notes"].append(_LEAK_NOTE)
        row["result_text"] = f"holding {joined(sorted(end.bare_scene(mover).seats[mover].hand))}"
    game["players"][mover] = policy
    game |= {
        "title": f"A costly decision of {policy}",
        "first_step": len(game["steps"]) - 1,
        "summaries": [],
        "by_player": [row],
        "is_leak": True,
    }


def describe_table(
    record: Record, course: Sequence[Moment], seat: int | None, you: int | None
) -> Json:
    """All that the page needs to step through a game, without any analysis."""
    options = checked_options(course[0].game)
    players = names_in(record)
    names = [capitalised(name) for name in player_names(options.num_players, you)]
    at_table = [player or name for player, name in zip(players, names, strict=True)]
    if you is not None:
        at_table = [names[you], *at_table[:you], *at_table[you + 1 :]]
    views: dict[View, str] = dict(enumerate(names))
    choices: dict[View, str] = {"all": "All cards", "mover": "Whoever moves", **views}
    if seat is not None:
        choices = {seat: names[seat]}
    return {
        "title": f"{at_table[0]} against {joined(at_table[1:])}",
        "players": [None if each == you else player for each, player in enumerate(players)],
        "you": you,
        "rules": general_rules(options),
        "cards": {
            card: {
                "words": card_words(card),
                "label": CARD_LABELS[card],
                "rule": card_rule(card, options),
            }
            for card in cards_in_play(options)
        },
        "steps": _steps(course),
        "first_step": 0,
        "choices": [(str(view), name) for view, name in choices.items()],
        "views": {view: _frames(course, view, you) for view in choices if view != "mover"},
        "graph": None,
        "summaries": [],
    }


def _steps(course: Sequence[Moment]) -> list[Json]:
    steps, moves = [], 0
    mover = int(engine_state(course[0].game)["first"][0])
    for moment in course:
        is_decision = bool(moment.game.legal_actions())
        moves += is_decision
        mover = moment.game.actor if is_decision else mover
        steps.append(
            {
                "heading": f"{'Before' if is_decision else 'After'} move {moves}",
                "link": f"{'move' if is_decision else 'after'}={moves}",
                "move": moves if is_decision else None,
                "mover": mover,
                "ends_round": moment.ends_round(),
            }
        )
    return steps


def _frames(course: Sequence[Moment], view: View, you: int | None) -> list[Json]:
    """The table at each step, and the sentences that are new there."""
    frames, told = [], 0
    for moment in course:
        story = moment.round_story(view, you)
        scene = moment.bare_scene(view, you)
        seats = [seat._asdict() for seat in scene.seats]
        frames.append({"scene": scene._asdict() | {"seats": seats}, "news": story[told:]})
        told = 0 if moment.ends_round() else len(story)
    return frames


def describe_decision(
    game: Game,
    names: list[str],
    values: MoveValues | None,
    adviser: Adviser | None,
    played: int | None = None,
    graded: GradedMove | None = None,
) -> Json:
    """The moves with their values and probabilities, the best first. All is the mover's to know."""
    actions, notes = game.legal_actions(), []
    probabilities = {}
    if adviser:
        probabilities = {move.action: move.probability for move in adviser.likeliest_moves(game)}
        actions = list(probabilities)
    if values:
        actions.sort(key=values.loss)
        basis = basis_words(values.method, values.playout_policy)
        heading = f"{measure_words(values.measure)}, {basis}"
        notes.append(heading + (", with 95% intervals." if values.intervals else "."))
        if values.after_slip:
            notes.append(f"{capitalised(SLIP_NOTE)}.")
    if adviser:
        notes += warning_lines(adviser.name, adviser.warnings)
    moves = []
    for action in actions:
        is_best = values is not None and action == values.best
        tags = {"played": action == played, "best": is_best, "forced": len(actions) == 1}
        move: Json = {
            "action": action,
            "words": move_words(action, game.actor, names),
            "tags": [tag for tag, holds in tags.items() if holds],
        }
        if values:
            move["value"] = figure(values[action], values.measure)
            ends = values.intervals.get(action, ())
            move["interval"] = " to ".join(figure(end, values.measure) for end in ends)
        if adviser:
            move["probability"] = round(probabilities[action], 4)
        moves.append(move)
    has_grid = adviser is not None and not is_costly(adviser.policy)
    return {
        "seat": game.actor,
        "title": f"The moves for {names[game.actor]}",
        "measure": values and _measure_label(values.measure, values.method),
        "policy": adviser and adviser.name,
        "moves": moves,
        "mark": graded and graded.mark,
        "verdict": _verdict(graded) if graded else None,
        "notes": notes,
        "odds": card_odds(game, names),
        "hands": hand_grid(game, adviser, names) if adviser and has_grid else None,
    }


def _measure_label(measure: Measure, method: str) -> str:
    return measure_words(measure) + (", estimated" if method == "search" else "")


def _verdict(move: GradedMove) -> str | None:
    loss = move.loss_text()
    if move.invalid_reply:
        return "This was a random move, after invalid replies."
    return loss and f"The move that was played loses {loss}."


def _steps_by_move(steps: list[Json]) -> dict[int, int]:
    return {step["move"]: place for place, step in enumerate(steps)}


def _summary(steps: list[Json], review: Review, seat: int, names: list[str]) -> Json:
    step_of = _steps_by_move(steps)
    losing = [move for move in review.moves if move.seat == seat and move.loss_text()]
    worst = [
        {
            "step": step_of[move.number],
            "mark": move.mark,
            "words": f"Move {move.number}: {move_words(move.action, seat, names)}",
            "loss": f"loses {move.loss_text()}",
        }
        for move in sorted(losing, key=lambda move: -move.loss)[:_WORST_MOVES]
    ]
    title = capitalised(YOU) if names[seat] == YOU else review.title(seat)
    if review.method == "search":
        title += ", with estimated losses"
    return {"seat": seat, "title": title, "worst": worst, "rows": review.summary(seat)}


def _graph(steps: list[Json], review: Review, seats: Iterable[int], names: list[str]) -> Json:
    step_of = _steps_by_move(steps)
    points: dict[int, list[Json]] = collections.defaultdict(list)
    for move in review.moves:
        if move.values:
            made = move.values[move.action]
            points[move.seat].append(
                {
                    "step": step_of[move.number],
                    "best": round(made + move.loss, 4),
                    "made": round(made, 4),
                    "mark": move.mark,
                    "text": f"Move {move.number}: {figure(made, review.measure)}",
                }
            )
    lines = []
    for seat in seats:
        if (result := review.seats[seat].result) is not None:
            text = f"Result: {figure(result, review.measure)}"
            points[seat].append(
                {"step": len(steps) - 1, "best": result, "made": result, "text": text}
            )
        lines.append({"seat": seat, "name": capitalised(names[seat]), "points": points[seat]})
    ticks = [(0, "0%"), (0.5, "50%"), (1, "100%")]
    if review.measure == "return":
        sizes = [
            abs(at[end]) for line in points.values() for at in line for end in ("best", "made")
        ]
        most = round(max([1, *sizes]) + 0.049, 1)
        ticks = [(value, f"{value:g}") for value in (-most, 0, most)]
    note = "Each point is what a seat could tell from its own cards, so the lines need not add up."
    return {
        "title": _measure_label(review.measure, review.method),
        "ticks": ticks,
        "lines": lines,
        "note": f"{note} {ESTIMATES_NOTE}" if review.method == "search" else note,
    }


def _by_player(
    players: list[str | None], end: Game, only: int | None, review: Review | None
) -> list[Json]:
    """The game's row in the list, for each player whom the list may be about."""
    rows = []
    for seat in range(len(players)) if only is None else [only]:
        name = players[seat]
        if name and (only is not None or players.count(name) > 1):
            name += f", as Player {seat}"
        score = end.scores[seat]
        others = max(each for other, each in enumerate(end.scores) if other != seat)
        share = 1 / len(end.winners) if seat in end.winners else 0.0
        result = "won" if share == 1 else "shared" if share else "lost"
        if end.actor != OVER:
            share, result = 0.1, "unfinished"  # sorts above a loss
        how = "by forfeit" if "forfeit" in end.record() else f"{score}\N{EN DASH}{others}"
        row = {
            "name": name or f"Player {seat}",
            "seat": seat,
            "result": 1000 * share + score - others,
            "result_text": f"{result} {how}",
        }
        if review:
            loss = review.seats[seat].total_loss
            sign = "\N{ALMOST EQUAL TO}" if review.method == "search" else ""
            row |= {"loss": round(loss, 4), "loss_text": sign + figure(loss, review.measure)}
        rows.append(row)
    return rows
