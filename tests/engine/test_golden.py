"""A seed's cards and a position's observations are promised forever, so published figures hold.

If this fails, the change needs a new environment name.
"""

import hashlib
import json
from collections import defaultdict

import numpy as np
import pytest

import onze
from onze.core.options import Options
from onze.records.replaying import positions, record_from_seed
from scripted_games import DATA, recorded_games

GOLDEN = DATA / "golden.json"


def digest(rows):
    rounded = np.rint(np.concatenate(rows, dtype=float) * 100 * np.pi)  # so no fraction is a tie
    return hashlib.sha256(rounded.astype("<i4")).hexdigest()[:16]


def deals():
    """The cards that some seeds deal when everyone takes their last legal action."""
    cards = {}
    for players, seed in [(2, 0), (2, 2**64 - 1), (3, 1), (4, 2)]:
        options, actions = Options.parse({"num_players": players}), []
        while True:
            record = record_from_seed(options, seed, actions)
            if not (legal := onze.Game.from_record(record).legal_actions()):
                break
            actions.append(legal[-1])
        cards[f"{players} players, seed {seed}"] = " ".join(map(str, record["cards"]))
    return cards


def batch():
    """This also covers how one seed is spread over a batch, and the seeds of restarted games."""
    games = onze.GameBatch(4, seed=0, observation="history", episode="round")
    step, histories, states = games.reset(), [], []
    for _ in range(30):
        step = games.step(step.masks.argmax(axis=1))
        histories.append(step.observations)
        states.append(games.state())
    return {"history": digest(histories), "state": digest(states)}


def observations():
    """Each block and its place, over every seat's view of many games, so a failure names it."""
    rows = defaultdict(list)
    for record in recorded_games()[:60]:
        for kind in ("features", "history"):
            views = np.array(
                [
                    game.observe(seat, kind)
                    for game in positions(record)
                    for seat in range(len(game.scores))
                ]
            )
            for name, block in onze.observation_layout(kind, **record["options"]).items():
                rows[f"{kind}: {name} from {block.start}"].append(views[:, block].ravel())
    return {name: digest(parts) for name, parts in rows.items()}


@pytest.mark.parametrize("part", [deals, batch, observations])
def test_it_is_as_it_was(part):
    assert part() == json.loads(GOLDEN.read_text())[part.__name__]
