"""Asking the policy: once for each observation, and now and then again, to check it."""

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import observation_layout, observation_size
from onze.core.options import Options
from onze.core.policy import Policy, ask, promises
from onze.engine.actions import NUM_ACTIONS, count_of
from onze.engine.chance import mix
from onze.engine.compiler.intrinsics import write_actions
from onze.engine.compiler.jit import kernel
from onze.engine.features import write_features
from onze.engine.history import write_history
from onze.engine.rules import legal_actions, offset_from
from onze.engine.state import Floats, Ints, Masks, States
from onze_agents.best_response.keys import (
    SUMMARY,
    empty_slots,
    first_index,
    history_key,
    policies_by_place,
    recall_of,
    table_size,
)
from onze_agents.policies.table import multipliers, row_keys
from onze_agents.populations.population import remembering

NO_SEAT = -1
TABLE_BITS = 19  # at most, which takes 132 MB
_ROWS_AT_ONCE = 512  # their observations fit the processor's cache
_NOT_ASKED = 0  # the table's first row, which is all ones
_CALLS_A_CHECK = 32
_EARLY_ROWS = 2048  # a walk's first, which weigh the most; a small deck has few more
_ROUNDING = 1e-4  # in a probability: well above float32's
_COARSE_ROUNDING = 0.1  # above bfloat16's, unless that tips an argmax


def check_answers(
    policy: Policy, observations: NDArray[np.float32], masks: Masks, answers: Floats
) -> None:
    """Ask again, and refuse a policy that has not answered from each row alone.

    Rounding may depend on a row's place in its batch, but the same batch must get the same answer.
    """
    if promises(policy, "rows_are_independent"):
        return
    answers = answers.copy()  # the policy may write into it again

    def changes(rows: Ints) -> Floats:
        again = ask(policy, observations[rows], masks[rows])
        return np.asarray(np.abs(again - answers[rows]).max(axis=1))

    rows = np.arange(len(masks))
    moved = changes(np.roll(rows, 1))
    if moved.max() <= _ROUNDING:
        return
    follows_order = np.count_nonzero(moved > _COARSE_ROUNDING) >= max(4, len(rows) / 8)
    if follows_order or any(changes(rows).max() > _ROUNDING for _ in range(3)):
        raise OnzeError(
            "the policy must answer from each row alone, but in some positions it answers "
            "differently when it is asked again; return probabilities and let Onze draw the move, "
            "put a network in eval() mode, and keep no state between calls"
        )


class FirstRoundPolicy:
    """Takes "history" rows, and gives the policy the "match_history" rows of a first round."""

    observation = "history"

    def __init__(self, policy: Policy, options: Options) -> None:
        self.policy = policy
        self._players = options.num_players
        self._size = observation_size("match_history", options)
        self._layout = observation_layout("match_history", **options.as_dict())

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        rows = np.zeros((len(masks), self._size), np.float32)
        rows[:, : observations.shape[1]] = observations
        seats = -observations[:, self._layout["first_player"]].argmax(axis=1) % self._players
        rows[np.arange(len(rows)), self._layout["seat"].start + seats] = 1
        return ask(self.policy, rows, masks)


class PolicyAnswers:
    """A table of a policy's recent answers. When it is full, it starts afresh."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self.policy = policy
        self._rows_asked = 0
        self._recall = recall_of(policy)
        self._by_place = policies_by_place(policy)
        self._remembering = [remembering(member) for member in self._by_place]
        size = observation_size(self._by_place[0].observation, options)
        self._factors = multipliers(size)
        self._observation_size = size
        self._clear(table_size(options, TABLE_BITS))

    @property
    def keys(self) -> NDArray[np.uint64]:
        """Of the observations in the table, in the order in which they were asked about."""
        return self._keys[1 : self._count]

    def probabilities(self, games: States, skipped_seat: int = NO_SEAT) -> NDArray[np.float32]:
        """The answer in each game; all ones where there is no choice, or `skipped_seat` moves."""
        if self._count + len(games) > len(self._table):
            self._clear(max(len(self._table), len(games) + 1))
        rows = np.empty(len(games), np.int64)
        done = 0
        while done < len(games):
            observations = np.empty((_ROWS_AT_ONCE, self._observation_size), np.float32)
            masks = np.empty((_ROWS_AT_ONCE, NUM_ACTIONS), np.bool_)
            places = np.empty(_ROWS_AT_ONCE, np.int64)
            looked_up, new = _look_up(
                games[done:],
                skipped_seat,
                self._recall,
                self._factors,
                self._slots,
                self._keys,
                self._count,
                rows[done:],
                observations,
                masks,
                len(self._by_place) > 1,
                places,
            )
            if new:
                self._ask(observations[:new], masks[:new], places[:new])
            done += looked_up
        return self._table.take(rows, axis=0)

    def _ask(self, observations: NDArray[np.float32], masks: Masks, places: Ints) -> None:
        answers = self._table[self._count : self._count + len(masks)]
        for place in np.bincount(places).nonzero()[0].tolist():
            rows = places == place if len(self._by_place) > 1 else slice(None)
            policy, asked = self._by_place[place], (observations[rows], masks[rows])
            answers[rows] = ask(self._remembering[place], *asked)
            # A policy that draws its own move answers with certainty.
            is_suspect = self._rows_asked < _EARLY_ROWS and answers[rows].max() == 1
            if is_suspect or int(self._keys[self._count]) % _CALLS_A_CHECK == 0:
                check_answers(policy, *asked, answers[rows])
        self._count += len(masks)
        self._rows_asked += len(masks)

    def _clear(self, size: int) -> None:
        self._table = np.empty((size, NUM_ACTIONS), np.float32)
        self._table[_NOT_ASKED] = 1
        self._keys = np.empty(size, np.uint64)
        self._slots = empty_slots(size - 1)
        self._count = 1


@kernel
def _look_up(
    games: States,
    skipped_seat: int,
    recall: int,
    factors: NDArray[np.uint64],
    slots: Ints,
    keys: NDArray[np.uint64],
    count: int,
    rows: Ints,
    observations: Floats,
    masks: Masks,
    is_by_place: bool,
    places: Ints,
) -> tuple[int, int]:
    """Give games their rows of the table, until `observations` is full of new questions.

    Return the numbers of games and of new questions.
    """
    new = 0
    for index in range(len(games)):
        game = games[index]
        legal = legal_actions(game)
        if count_of(legal) < 2 or game.mover == skipped_seat:
            rows[index] = _NOT_ASKED
            continue
        if new == len(observations):
            return index, new
        places[new] = offset_from(game, game.first, game.mover) if is_by_place else 0
        if recall == SUMMARY:
            write_features(game, game.mover, observations[new])
            key = row_keys(observations[new : new + 1], factors)[0] + np.uint64(places[new])
            keys[count + new] = mix(key, legal)
        else:  # a history is long, so it is written only if it is new
            keys[count + new] = history_key(game, game.mover, recall)
        rows[index] = first_index(slots, keys, count + new)
        if rows[index] == count + new:
            if recall != SUMMARY:
                write_history(game, game.mover, observations[new])
            write_actions(masks[new], legal)
            new += 1
    return len(games), new
