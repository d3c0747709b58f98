"""Positions from the solved game, each with its perfect strategy and what every move loses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.game_array import GameArray
from onze.core.options import Options, take_games
from onze.core.policy import pick_actions
from onze.engine import features
from onze.engine.actions import NUM_ACTIONS, OFFSET_OF, WAIT
from onze.engine.chance import deal_until_decision
from onze.engine.compiler.jit import in_place_kernel
from onze.engine.state import MAX_PLAYERS, Floats, Ints, States
from onze_agents.best_response.belief_states import before_the_deal
from onze_agents.best_response.rounds import Scores
from onze_agents.distillation.syllabus import Topic
from onze_agents.solver.induction import METHOD
from onze_agents.solver.judging import sequence_values
from onze_agents.solver.lookup import find_sequences
from onze_agents.solver.part_solver import forget_trees, part_tree, solve_part
from onze_agents.solver.reduction import LOWER, MIDDLE, UPPER
from onze_agents.solver.sequence_form import NEVER_PLAYED
from onze_agents.solver.steps import SEATS
from onze_agents.solver.subgames import goal_for
from onze_agents.solver.values import Aside, MatchValues
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint

VERSION = 1  # in the names of cache entries; raise it when the lessons change
_GOAL = goal_for(gap=1.0, own_gap=0.001, max_iterations=16, slip=1e-4)
_GAMES_AT_ONCE = 4096

# A best response leaves the equilibrium, above all by moves that cost it little. So do these games.
_DETOURS = 0.3  # the share of moves
_DETOUR_LOSS = 0.15  # a move that loses so much is e times less likely as a detour
_WEIGHT_AFTER_OWN_DETOUR = 0.15  # the network gets there only by its own mistakes


def _two_player_columns() -> Ints:
    columns: list[int] = []
    for name, block in features.LAYOUT.items():
        length = block.stop - block.start
        is_by_seat = length % MAX_PLAYERS == 0 and name != "deck_size_one_hot"
        if name not in ("seated", "out", "to_move", "full_deck", "rules"):  # these never vary
            columns += range(block.start, block.stop - is_by_seat * length // SEATS)
    return np.array(columns)


COLUMNS = _two_player_columns()  # of the "features" observation
ACTIONS = np.flatnonzero(OFFSET_OF[:WAIT] < SEATS)


class Lessons(NamedTuple):
    """A row for each distinct observation. Columns follow COLUMNS or ACTIONS."""

    observations: NDArray[np.float16]
    targets: NDArray[np.float16]  # perfect play's probabilities
    losses: NDArray[np.float16]  # against the best move, as a share of the stake; NaN if illegal
    visits: NDArray[np.float32]
    stakes: NDArray[np.float32]  # half the range of the round's payoffs


def joined(batches: Sequence[Lessons]) -> Lessons:
    return Lessons._make(np.concatenate(arrays) for arrays in zip(*batches, strict=True))


def prepare(values: MatchValues, seed: int, topic: Topic) -> Lessons:
    """Solve a topic's parts and play them, unless the lessons are in the cache."""
    payoffs = {scores: values.payoffs(scores) for scores in topic.games}
    parts = [(scores, n, payoffs[scores][:, MIDDLE].tolist()) for scores, n in topic.games.items()]
    game = values.options.as_dict()
    name = cache.entry_name("lessons", VERSION, METHOD, game, seed, topic.aside, parts)
    if entry := cache.read_entry(name):
        return Lessons(**entry.tensors)
    batches = []
    for scores, games in topic.games.items():
        teacher = _Teacher(values.options, scores, topic.aside, payoffs[scores])
        batches.append(teacher.teach(games, np.random.default_rng([seed, *scores, *topic.aside])))
    forget_trees()
    lessons = joined(batches)
    cache.write_entry(name, Checkpoint({}, lessons._asdict()))
    return lessons


class _Teacher:
    """One solved part."""

    def __init__(self, options: Options, scores: Scores, aside: Aside, payoffs: Floats) -> None:
        self._options = options
        self._start = before_the_deal(options, scores, aside, [0]).games
        possible = payoffs[payoffs[:, MIDDLE] != 0, MIDDLE]  # the other outcomes are left at 0
        self._stake = float(np.ptp(possible)) / 2
        scaled = payoffs.copy()  # so that the goal means the same at all scores
        scaled[:, [LOWER, MIDDLE, UPPER]] = payoffs[:, [MIDDLE]] / self._stake
        self._part = part_tree(options, aside)
        self._strategy = solve_part(self._part, scaled, _GOAL, with_strategy=True).strategy
        tree, histories, _ = self._part
        work = self._part.workspace()
        self._values = sequence_values(tree, histories, work, scaled, self._strategy).values

    def teach(self, games: int, generator: np.random.Generator) -> Lessons:
        sizes = np.diff([*range(0, games, _GAMES_AT_ONCE), games])
        met = [batch for size in sizes for batch in self._play(size, generator)]
        observations, targets, losses, visits = map(np.concatenate, zip(*met, strict=True))

        if not len(visits):  # every move was forced
            return Lessons(observations, targets.astype("f2"), losses.astype("f2"), visits, visits)

        # The features forget a little, so histories that they cannot tell apart are averaged.
        keys = observations.view(f"V{observations[0].nbytes}")[:, 0]
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.append(True, keys[order[1:]] != keys[order[:-1]]))
        totals = np.add.reduceat(visits[order], starts)

        def mean(rows: Floats) -> NDArray[np.float16]:
            sums = np.add.reduceat((rows * visits[:, None])[order], starts)
            return np.asarray(sums / totals[:, None], np.float16)

        stakes = np.full(len(starts), self._stake, np.float32)
        return Lessons(observations[order[starts]], mean(targets), mean(losses), totals, stakes)

    def _play(self, count: int, generator: np.random.Generator) -> list[tuple[Any, ...]]:
        """Play so many rounds, and list the decisions that offer a choice."""
        games = GameArray.of(self._options, take_games(self._start, np.zeros(count, np.int64)))
        games.games["seed"] = generator.integers(2**64, size=count, dtype=np.uint64)
        _deal_hands(games.games)
        weights = np.ones((count, SEATS), np.float32)
        rows, met = games.all_rows, []
        while len(rows):
            movers = games.actors(rows)
            targets, losses, is_lowest = self._judge(games.observe("history", rows, movers)[0])
            chooses = np.isfinite(losses).sum(axis=1) > 1
            seen = games.observe("features", rows[chooses], movers[chooses])[0]
            observations = seen.take(COLUMNS, axis=1).astype(np.float16)
            visits = weights[rows, movers]
            met.append((observations, targets[chooses], losses[chooses], visits[chooses]))

            detours = np.where(is_lowest, np.exp(-losses / _DETOUR_LOSS), 0)
            detours /= detours.sum(axis=1, keepdims=True)
            mixture = np.zeros((len(rows), NUM_ACTIONS), np.float32)
            mixture[:, ACTIONS] = (1 - _DETOURS) * targets + _DETOURS * detours
            actions = pick_actions(mixture, generator.random(len(rows)))
            strays = targets[np.arange(len(rows)), ACTIONS.searchsorted(actions)] == 0
            weights[rows[strays], movers[strays]] *= _WEIGHT_AFTER_OWN_DETOUR
            done = games.play(rows, actions)[1]
            rows = rows[~done & (games.games["round"][rows] == 0)]
        return met

    def _judge(self, histories: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The strategy, the losses, and the lowest of the actions that do the same."""
        held = self._options.four_trigger == "held"
        rows = np.arange(len(histories))
        found = find_sequences(self._part.tree, self._part.histories, histories, rows, held)
        indices, is_lowest = found[0].take(ACTIONS, axis=1), found[1].take(ACTIONS, axis=1)
        weights = self._strategy[indices]
        weights *= is_lowest & (weights > NEVER_PLAYED)
        values = np.where(indices >= 0, self._values[indices], np.nan).astype(np.float32)
        losses = np.nanmax(values, axis=1, keepdims=True) - values
        return weights / weights.sum(axis=1, keepdims=True), losses, is_lowest


@in_place_kernel
def _deal_hands(games: States) -> None:
    for game in games:
        deal_until_decision(game)
