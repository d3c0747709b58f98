"""A seat's "features" from its "history", by way of a deal that agrees with that history."""

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game, engine_state
from onze.core.observations import SeenRound, round_in_history
from onze.core.options import Options
from onze.engine.actions import CARD_OF, OFFSET_OF
from onze.engine.history import DRAW_SIZE, HEADER_LAYOUT, HEADER_SIZE
from onze.engine.state import CHANCE, NO_ACTION, SETTING_ASIDE, Card, Floats
from onze.integrations.resampling import hidden_arrangement


def features_from_history(options: Options, history: Floats) -> Floats:
    """Features depend only on what the seat has seen, so any deal that agrees with it will do.

    One is found by a depth-first search over the hidden cards.
    """
    seen = round_in_history(history, options.num_players)
    seat = -seen.first % options.num_players  # in a game that seat 0 starts
    start = Game(**options.as_dict())
    engine_state(start)["scores"][0, : options.num_players] = np.roll(seen.scores, seat)
    to_try = [(start, step) for step in _next_steps(start, seen)]
    tried = set()
    while to_try:
        parent, step = to_try.pop()
        game = parent.clone()
        game.apply(step)
        view = game.observe(seat, "history")
        if np.array_equal(view, history):
            return game.observe(seat, "features")
        key = hidden_arrangement(game), view.tobytes()
        if key not in tried and _may_lead_to(view, history, engine_state(game)["draw_count"][0]):
            tried.add(key)
            to_try += [(game, step) for step in _next_steps(game, seen)]
    raise OnzeError("no game of these options gives that observation")


def _may_lead_to(view: Floats, history: Floats, draws: int) -> bool:
    """All draws but the latest are as they will stay, and the rest of a history only fills up."""
    settled = slice(HEADER_SIZE, HEADER_SIZE + max(int(draws) - 1, 0) * DRAW_SIZE)
    too_high = view > history
    too_high[HEADER_LAYOUT["hand"]] = too_high[HEADER_LAYOUT["to_move"]] = False
    return not too_high.any() and np.array_equal(view[settled], history[settled])


def _next_steps(game: Game, seen: SeenRound) -> list[int]:
    """The likeliest comes last. A good order makes the search quick, and any order is right."""
    state = engine_state(game)[0]
    if game.actor != CHANCE:
        action = seen.draws[state["draw_count"] - 1].action
        return [action] if action in game.legal_actions() else []
    to_come = _sightings(seen, int(state["draw_count"]))
    if state["phase"] == SETTING_ASIDE:
        wanted = seen.aside
    else:
        receiver = (int(state["mover"]) + seen.first) % len(seen.scores)
        wanted = [card for seat, card in to_come if seat == receiver]
        if (held := state["hand"][state["mover"]]) in wanted:
            wanted.remove(held)
    needed = {card for _, card in to_come}

    def lateness(card: Card) -> int:
        return wanted.index(card) if card in wanted else len(wanted) + (card in needed)

    return sorted((card for card, _ in game.chance_outcomes()), key=lateness, reverse=True)


def _sightings(seen: SeenRound, first_draw: int) -> list[tuple[int, Card]]:
    """Who is seen with which card from this draw on, in order. Seats count from the viewer."""
    sightings = [(0, seen.dealt[0])] if first_draw == 0 else []
    for draw in seen.draws[first_draw:]:
        sightings += [(draw.seat, draw.card), (draw.seat, draw.redrawn)]
        if draw.action != NO_ACTION:
            target = (draw.seat + max(OFFSET_OF[draw.action], 0)) % len(seen.scores)
            sightings += [(draw.seat, CARD_OF[draw.action]), (draw.seat, draw.actor_card)]
            sightings += [(target, draw.exposed), (target, draw.target_card)]
    return [(seat, card) for seat, card in sightings if card > 0]
