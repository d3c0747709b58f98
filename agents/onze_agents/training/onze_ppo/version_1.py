"""Reading a resume file of version 1.

It has no digest, and does not name its run. So its numbers are held to what training can give,
and each game's round is played again before any kernel is trusted with it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.engine import kernels
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import CHANCE, MAX_DRAWS, REWARD_UNIT, VALUES, Masks, States
from onze_agents.training.algorithm import Arrays
from onze_agents.training.onze_ppo.ppo import games_by_name
from onze_agents.training.settings import Settings

# The games are raw bytes in this layout, which must never change.
_DRAW = ["seat", "marks", "card", "redrawn", "action", "exposed", "actor_card", "target_card"]
GAME = np.dtype(
    [
        ("seed", "<u8"),
        ("round", "<i2"),
        *((name, "i1") for name in ("cards_taken", "players", "target_score")),
        *((name, "?") for name in ("single_round", "points_reward", "aside_face_up")),
        *((name, "?") for name in ("four_when_held", "inert_discards", "empty_deck_cancels")),
        ("full_deck", "i1", 12),
        ("returns", "<i2", 4),
        *((name, "i1", 4) for name in ("scores", "winners")),
        *((name, "i1") for name in ("phase", "first", "turn", "mover")),
        ("deck", "i1", 12),
        ("deck_size", "i1"),
        ("aside", "i1", 2),
        *((name, "i1", 4) for name in ("dealt", "hand")),
        *((name, "i1") for name in ("drawn", "discarded", "still_in")),
        *((name, "i1", 4) for name in ("out", "protected", "round_winners")),
        ("draw_count", "i1"),
        *((name, "i1", 4) for name in ("pile_size", "last_played", "shown_to")),
        *((name, "<i8", 4) for name in ("possible", "kept_over", "pile_cards")),
        ("piles", "i1", (4, 19)),
        ("draws", [(name, "i1") for name in _DRAW], 28),
    ],
    align=True,
)
_MODULES = {  # in the order of the optimiser's entries
    "mlp_extractor.policy_net": "actor",
    "mlp_extractor.value_net": "critic",
    "action_net": "action_head",
    "value_net": "value_head",
}
_LONGEST_ADAM_STEP = 10  # in learning rates, under Adam's default betas
_LARGEST_FIRST_WEIGHT = 2
_HIGHEST_COUNT = 2**24  # Adam counts its steps in float32


def migrated(
    stored: Arrays, steps: int, settings: Settings, options: Options
) -> dict[str, NDArray[Any]]:
    """The arrays of version 2. Raises KeyError or ValueError for a file that cannot be right."""
    games = replayed(stored["games"].view(GAME), options)
    batches = settings.epochs * (settings.rollout_size // settings.batch_size)
    networks = _networks(stored, steps / settings.rollout_size * batches, settings)
    return networks | games_by_name(games) | {"inputs": stored["inputs"]}


def _networks(stored: Arrays, updates: float, settings: Settings) -> dict[str, NDArray[Any]]:
    names = []
    for old, new in _MODULES.items():
        is_head = new.endswith("head")
        layers = [""] if is_head else [f".{2 * depth}" for depth in range(len(settings.hidden))]
        ends = [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]
        names += [(old + end, new + end) for end in ends]

    farthest = _LARGEST_FIRST_WEIGHT + _LONGEST_ADAM_STEP * settings.learning_rate * updates
    gradient = 1.01 * settings.max_grad_norm
    adam_limits = {
        "step": (min(updates, _HIGHEST_COUNT), updates),
        "exp_avg": (-gradient, gradient),
        "exp_avg_sq": (0, gradient**2),
    }
    arrays = {}
    for index, (old, new) in enumerate(names):
        arrays[f"weights.{new}"] = _within(stored, f"policy.{old}", -farthest, farthest)
        for part, limits in adam_limits.items():
            arrays[f"adam.{new}.{part}"] = _within(stored, f"optimizer.{index}.{part}", *limits)
    return arrays


def _within(stored: Arrays, name: str, lowest: float, highest: float) -> NDArray[Any]:
    if not ((lowest <= stored[name]) & (stored[name] <= highest)).all():
        raise ValueError(f"{name} holds a number that these settings cannot have given")
    return stored[name]


def replayed(stored: NDArray[Any], options: Options) -> States:
    """The stored games as the engine itself reaches them, from the start of their rounds."""
    if not _could_start_a_round(stored, options).all():
        raise ValueError("a game has scores that these options cannot give")
    game_array = GameArray(options, len(stored))
    games = game_array.games
    for name in ("seed", "round", "scores", "returns", "first"):
        games[name] = stored[name]
    games["turn"] = games["mover"] = stored["first"]
    for row in range(len(games)):
        game = games[row : row + 1]
        while kernels.status(game)[0] == CHANCE:
            kernels.deal(game, kernels.gather(game))

    rows = game_array.all_rows
    for _ in range(MAX_DRAWS):
        rows = rows[games["draw_count"][rows] < stored["draw_count"][rows]]
        actions = stored["draws"]["action"][rows, games["draw_count"][rows] - 1]
        masks = game_array.observe("features", rows, game_array.actors(rows))[1]
        if not (masks & (np.arange(NUM_ACTIONS) == actions[:, None])).any(axis=1).all():
            raise ValueError("a game holds a move that these options do not allow")
        game_array.play(rows, actions)

    found = games_by_name(_without_leftovers(games))
    for name, field in games_by_name(_without_leftovers(stored)).items():
        if field.tobytes() != found[name].tobytes():
            raise ValueError(f"{name} is not what these options and the stored moves give")
    return games


def _could_start_a_round(games: NDArray[Any], options: Options) -> Masks:
    players, rounds = options.num_players, games["round"].astype(np.int64)
    scores, returns = games["scores"].astype(np.int64), games["returns"].astype(np.int64)
    is_seated = np.arange(scores.shape[1]) < players
    highest_score = options.target_score - 1 if options.episode == "match" else 0
    points = scores.sum(axis=1)
    highest_return = points * REWARD_UNIT // VALUES if options.reward == "points" else 0
    is_possible: Masks = np.all(
        [
            ((scores >= 0) & (scores <= np.where(is_seated, highest_score, 0))).all(axis=1),
            (rounds <= points) & (points <= rounds * players * VALUES),
            (games["first"] >= 0) & (games["first"] < np.where(rounds > 0, players, 1)),
            np.abs(returns).max(axis=1) <= highest_return,
        ],
        axis=0,
    )
    return is_possible


def _without_leftovers(games: NDArray[Any]) -> NDArray[Any]:
    """Past the end of a pile, and of the draws, lies what earlier rounds left there."""
    games = games.copy()
    piles, draws = games["piles"], games["draws"]
    piles[np.arange(piles.shape[2]) >= games["pile_size"][..., None]] = 0
    draws[np.arange(draws.shape[1]) >= games["draw_count"][:, None]] = 0
    return games
