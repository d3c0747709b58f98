"""Training data: positions of the solved game, with the perfect strategy and each move's loss."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onze.core.game_array import GameArray
from onze.core.options import Options, take_games
from onze.core.sampling import pick_actions
from onze.core.streams import spread_seeds
from onze.engine import features
from onze.engine.actions import NUM_ACTIONS, OFFSET_OF, WAIT
from onze.engine.chance import deal_until_decision
from onze.engine.compiler.jit import in_place_kernel
from onze.engine.state import MAX_PLAYERS, Floats, Ints, States
from onze_agents.best_response.belief_states import before_the_deal
from onze_agents.policies.counter import CounterPolicy
from onze_agents.rounds import Scores, round_parts
from onze_agents.solver.match_values import MatchValues, ordered_starts
from onze_agents.solver.parts import Aside, part_tree
from onze_agents.solver.public_tree import SEATS
from onze_agents.solver.sequence_form import LOWER, MIDDLE, NEVER_PLAYED, UPPER
from onze_agents.solver.subgames import goal_for
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import Checkpoint

_GOAL = goal_for(gap=1.0, own_gap=0.001, max_iterations=16, slip=1e-4)
_GAMES_AT_ONCE = 4096
_MATCHES = 20_000  # that show how often each pair of scores comes up
_EVENNESS = 0.7  # a power of those counts; rare scores have as much to teach as common ones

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


class Samples(NamedTuple):
    """A row for each distinct observation. Columns follow COLUMNS or ACTIONS."""

    observations: NDArray[np.float16]
    targets: NDArray[np.float16]  # perfect play's probabilities
    losses: NDArray[np.float16]  # against the best move, as a share of the stake; NaN if illegal
    visits: NDArray[np.float32]
    stakes: NDArray[np.float32]  # half the range of the round's payoffs


def joined(batches: Sequence[Samples]) -> Samples:
    return Samples._make(np.concatenate(arrays) for arrays in zip(*batches, strict=True))


class Shard(NamedTuple):
    """The parts that share a tree."""

    aside: Aside
    games: dict[Scores, int]  # the rounds to play from each pair of scores


def plan_shards(options: Options, games: int, scores: int, seed: int) -> list[Shard]:
    """Give each pair of cards aside so many pairs of scores, and share the games out."""
    starts, parts = ordered_starts(options), round_parts(options)
    shares = _start_counts(options, seed) ** _EVENNESS
    shares /= shares.sum()
    # Systematic sampling: each shard's scores are spread widely, and all shards' more finely.
    offsets = np.random.default_rng(seed).permutation(len(parts)) + 0.5
    shards = []
    for part, offset in zip(parts, offsets / len(parts), strict=True):
        picks = np.searchsorted(shares.cumsum(), (np.arange(scores) + offset) / scores)
        games_a_pick = max(round(games * part.probability / scores), 1)
        counts = Counter(starts[pick] for pick in picks)
        shards.append(Shard(part.aside, {start: n * games_a_pick for start, n in counts.items()}))
    return shards


def _start_counts(options: Options, seed: int) -> Floats:
    """How often a round starts from each pair of scores when `counter` plays itself, plus 1."""
    counter, games = CounterPolicy(**options.as_dict()), GameArray(options, _MATCHES)
    rounds_counted = np.zeros(_MATCHES, np.int64)
    games.start(games.all_rows, spread_seeds(seed, _MATCHES))
    met = Counter(ordered_starts(options))

    def choose(rows: Ints) -> Ints:
        fresh = rows[games.games["round"][rows] >= rounds_counted[rows]]
        rounds_counted[fresh] = games.games["round"][fresh] + 1
        first, scores = games.games["first"][fresh], games.games["scores"]
        met.update(
            zip(scores[fresh, first].tolist(), scores[fresh, 1 - first].tolist(), strict=True)
        )
        return games.choose(counter, rows, np.zeros(len(rows)))

    games.play_out(choose)
    return np.array([met[start] for start in ordered_starts(options)], np.float64)


def make_samples(values: MatchValues, seed: int, shard: Shard) -> Samples:
    """Solve a shard's parts and play them, unless the samples are in the cache."""
    payoffs = {scores: values.middle_payoffs(scores) for scores in shard.games}
    parts = [(scores, n, payoffs[scores][:, MIDDLE].tolist()) for scores, n in shard.games.items()]
    game = values.options.as_dict()
    name = cache.entry_name("samples", game, seed, shard.aside, parts)
    if entry := cache.read_entry(name):
        return Samples(**entry.tensors)
    batches = []
    for scores, games in shard.games.items():
        part = _SolvedPart(values.options, scores, shard.aside, payoffs[scores])
        batches.append(part.sample(games, np.random.default_rng([seed, *scores, *shard.aside])))
    part_tree.cache_clear()
    samples = joined(batches)
    cache.write_entry(name, Checkpoint({}, samples._asdict()))
    return samples


class _SolvedPart:
    def __init__(self, options: Options, scores: Scores, aside: Aside, payoffs: Floats) -> None:
        self._options = options
        self._start = before_the_deal(options, scores, aside, [0]).games
        possible = payoffs[payoffs[:, MIDDLE] != 0, MIDDLE]  # the other outcomes are left at 0
        self._stake = float(np.ptp(possible)) / 2
        scaled = payoffs.copy()  # so that the goal means the same at all scores
        scaled[:, [LOWER, MIDDLE, UPPER]] /= self._stake
        self._part = part_tree(options, aside)
        self._strategy = self._part.solve(scaled, _GOAL).strategy
        self._values = self._part.sequence_values(scaled, self._strategy).values

    def sample(self, games: int, generator: np.random.Generator) -> Samples:
        sizes = np.diff([*range(0, games, _GAMES_AT_ONCE), games])
        met = [batch for size in sizes for batch in self._play(size, generator)]
        observations, targets, losses, visits = map(np.concatenate, zip(*met, strict=True))

        if not len(visits):  # every move was forced
            return Samples(observations, targets.astype("f2"), losses.astype("f2"), visits, visits)

        # The features forget a little, so histories that they cannot tell apart are averaged.
        keys = observations.view(f"V{observations[0].nbytes}")[:, 0]
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.append(True, keys[order[1:]] != keys[order[:-1]]))
        totals = np.add.reduceat(visits[order], starts)

        def mean(rows: Floats) -> NDArray[np.float16]:
            sums = np.add.reduceat((rows * visits[:, None])[order], starts)
            return np.asarray(sums / totals[:, None], np.float16)

        stakes = np.full(len(starts), self._stake, np.float32)
        return Samples(observations[order[starts]], mean(targets), mean(losses), totals, stakes)

    def _play(self, count: int, generator: np.random.Generator) -> list[tuple[Any, ...]]:
        """Play so many rounds, and list the decisions that offer a choice."""
        games = GameArray.of(self._options, take_games(self._start, np.zeros(count, np.int64)))
        games.games["seed"] = generator.integers(2**64, size=count, dtype=np.uint64)
        _deal_hands(games.games)
        weights = np.ones((count, SEATS), np.float32)
        met = []

        def choose(rows: Ints) -> Ints:
            movers = games.actors(rows)
            targets, losses, is_lowest = self._labels(games.observe("history", rows, movers)[0])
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
            return actions

        games.play_out(choose, stops=lambda rows: games.games["round"][rows] > 0)
        return met

    def _labels(self, histories: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The strategy, the losses, and the lowest of the actions that do the same."""
        found = self._part.find(histories, np.arange(len(histories)))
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
