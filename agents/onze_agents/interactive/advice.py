"""Advice on one position: what each move is worth to the mover, and what a policy would do."""

import dataclasses
import functools
import math
import textwrap
import time
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from onze.core.game import Game
from onze.core.observations import round_in_history
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.user_input import read_choice
from onze.core.words import as_printed, move_words, player_names
from onze.engine.state import Floats, Masks
from onze.rendering.scene import TEXT_WIDTH, table_text
from onze_agents.best_response.belief_states import ESTIMATE, belief_states, payoffs_for
from onze_agents.best_response.policy_answers import PolicyAnswers
from onze_agents.best_response.walk import Walk
from onze_agents.evaluation.intervals import Interval, mean_interval
from onze_agents.evaluation.matches import return_bounds
from onze_agents.interactive.decisions import (
    Adviser,
    LikelyMove,
    RecordOrGame,
    as_record,
    decision_at,
    default_policy,
    mask_at,
    probability_lines,
    warning_lines,
)
from onze_agents.loading.shipped import has_master, master_policy
from onze_agents.loading.specs import Spec
from onze_agents.policies.counter import CounterPolicy
from onze_agents.search.beliefs import MAX_COUNT, believed_worlds, generator_for, likelihoods
from onze_agents.search.ismcts import BELIEF_EPSILON, EpsilonPolicy
from onze_agents.search.playouts import paired_playouts, play_out
from onze_agents.solver.match_values import seconds_to_solve
from onze_agents.solver.multiplayer.near_equilibrium import (
    StoppingRule,
    obstacle,
    seconds_for_parts,
    solve_part,
)
from onze_agents.solver.perfect import ActionValues, PerfectPolicy

Measure: TypeAlias = Literal["chance", "return"]
Method: TypeAlias = Literal["auto", "solver", "search"]
MethodUsed: TypeAlias = Literal["solver", "near_equilibrium", "search"]
METHODS: tuple[Method, ...] = get_args(Method)

MOST_SOLVING_SECONDS = 120  # of projected processor time, for the method "auto"
PLAYOUTS = 2000  # for each move
_MOST_PLAYOUTS = 20_000  # for all the moves of a decision, of which an 11 can give over 30
_MOST_WORLDS = 5000
_TIMED_DECISIONS = 5
_SLIP = 1e-12
SLIP_NOTE = "the solver's play never leads here, so the odds of a hidden card assume a rare slip"


class MoveValues(dict[int, float]):
    """A dict from each legal action to what it is worth to the mover. It prints as a ranking.

    Attributes:
        measure: "chance" for the chance of winning the episode, in which a shared win counts as
            its share, or "return" for the episode's expected return.
        method: "solver" if the values hold against `perfect`, with best play afterwards,
            "near_equilibrium" if they hold likewise against what `solve` gives for three or four
            players, or "search" if they are estimates.
        intervals: The 95% interval of each estimate. Empty for the solver's values.
        loss_intervals: The 95% interval of each estimate's `loss`. Empty for the solver's values.
        after_slip: Whether another seat has made a move that the solver's policy never makes. What
            it then holds is a guess, and the values rest on that guess.
        words: Each action in words.
        playout_policy: The name of the policy that plays the playouts of a search, or None.
    """

    def __init__(
        self,
        values: Mapping[int, float],
        words: Mapping[int, str],
        measure: Measure,
        after_slip: bool = False,
        intervals: Mapping[int, Interval] | None = None,
        loss_intervals: Mapping[int, Interval] | None = None,
        solved_by: MethodUsed = "solver",
        playout_policy: str | None = None,
    ) -> None:
        """`solved_by` is the `method` of values that have no intervals."""
        super().__init__(values)
        self.words = dict(words)
        self.measure = measure
        self.method: MethodUsed = "search" if intervals else solved_by
        self.playout_policy = playout_policy
        self.after_slip = after_slip
        self.intervals = dict(intervals or {})
        self.loss_intervals = dict(loss_intervals or {})

    @property
    def best(self) -> int:
        """The action with the highest value; of equal ones, the lowest number."""
        return max(self, key=self.__getitem__)

    def loss(self, action: int) -> float:
        """How much less an action is worth than the best one."""
        return self[self.best] - self[action]

    def text(self, most: int | None = None) -> str:
        """A ranking of the moves, or of the best `most` of them, that says what its figures are."""
        heading = f"{measure_words(self.measure)}, {basis_words(self.method, self.playout_policy)}"
        if self.intervals:
            heading += ", with 95% intervals"
        lines = textwrap.wrap(f"{heading}:", TEXT_WIDTH)
        for action in sorted(self, key=self.loss)[:most]:
            line = f"  {figure(self[action], self.measure):>6}"
            if self.intervals:
                low, high = (figure(end, self.measure) for end in self.intervals[action])
                line += f" {f'({low} to {high})':<18}"
            lines.append(f"{line}  {self.words[action]}")
        if self.after_slip:
            lines += textwrap.wrap(f"Note: {SLIP_NOTE}.", TEXT_WIDTH)
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.text()

    _repr_pretty_ = as_printed

    def __repr__(self) -> str:
        return f"MoveValues({dict(self)}, measure={self.measure!r}, method={self.method!r})"


def move_values(
    record: RecordOrGame,
    move: int | None = None,
    *,
    measure: Measure = "chance",
    method: Method = "auto",
    progress: bool = True,
) -> MoveValues:
    """Give each legal move's chance of winning the episode, from the mover's view alone.

    In a solved game the chance holds against `perfect`, with best play afterwards. In a small
    round for three or four players it holds against the near-equilibrium of `solve`. In any other
    game it is an estimate by search, which is labelled so and has an interval.

    Args:
        record: A record of a game, or a `Game`. Cards that the mover has not seen play no part.
        move: The decision to value, counted from 1. By default, the one where the record stops.
        measure: "chance" supposes that both seats play to win, whatever the game's `reward`.
            "return" gives the episode's expected return, which is what best play maximises under
            `reward="points"`.
        method: "auto" takes the solver if the game is solved, or takes at most about two minutes
            to solve, and otherwise the search. "solver" and "search" insist on one of them.
        progress: Whether a long solve shows a progress bar.

    Returns:
        A dict from action to value, which also says how the values were found.

    Raises:
        OnzeError: If the record is faulty, if no seat is to move where it stops, or if the solver
            is asked for and cannot solve the game.

    Example:
        >>> options = {"episode": "round", "deck": [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1]}
        >>> values = move_values({"options": options, "cards": [2, 7, 5, 6, 11]})
        >>> values.words[values.best], round(values[values.best], 2)
        ('5 on Player 1', 1.0)
    """
    record = as_record(record)
    game = decision_at(record, move).game
    return Valuer(Options.parse(record["options"]), measure, method, progress).values(game)


class Valuer:
    """Values the positions of one kind of game, all by the same method."""

    def __init__(
        self,
        options: Options,
        measure: Measure | None = None,
        method: Method = "auto",
        progress: bool = True,
    ) -> None:
        """Without a `measure`, it takes what best play maximises under the game's reward."""
        if measure is None:
            measure = "return" if options.reward == "points" else "chance"
        self.measure: Measure = read_choice(measure, "measure", get_args(Measure))
        method = read_choice(method, "method", METHODS)
        if self.measure == "chance":  # the reward changes neither the rules nor a "history"
            options = dataclasses.replace(options, reward="win")
        self._options = options
        self._solver = _solver_for(options, method, progress)
        solved: MethodUsed = "solver" if options.num_players == 2 else "near_equilibrium"
        self.method: MethodUsed = "search" if self._solver is None else solved
        self.playout_policy: str | None = None
        if self._solver is None:
            # Two players' `master` is a far larger network, and their game has a solution.
            by_master = options.num_players > 2 and has_master(options)
            self.playout_policy = "master" if by_master else "counter"
            self._player = master_policy(**options.as_dict()) if by_master else CounterPolicy()

    def values(self, game: Game, you: int | None = None) -> MoveValues:
        """The values for the seat to move. The seat `you` is spoken to."""
        actions, history = game.legal_actions(), game.observe(game.actor, "history")
        names = player_names(self._options.num_players, you)
        words = {action: move_words(action, game.actor, names) for action in actions}
        earned = game.returns[game.actor]
        if self._solver is None:
            returns = playout_returns(history, actions, self._options, self._player)
            playouts = self._measured(returns, earned)
            return self._estimates(dict(zip(actions, playouts, strict=True)), words)
        to_come, after_slip = self._solver.action_values(history[None], mask_at(game)[None])
        values = self._measured(to_come[0, actions], earned).tolist()
        by_action = dict(zip(actions, values, strict=True))
        return MoveValues(
            by_action, words, self.measure, bool(after_slip[0]), solved_by=self.method
        )

    def seconds_for(self, decisions: Sequence[Game], games: int) -> float:
        """About how long it takes to value these decisions, which come from so many games."""
        if self._solver is not None:
            return self._solver.solving_seconds(games)
        if len(decisions) < 10 * _TIMED_DECISIONS:
            return 0
        self.values(decisions[0])  # compiles
        timed, start = decisions[:: len(decisions) // _TIMED_DECISIONS], time.process_time()
        for game in timed:
            self.values(game)
        return (time.process_time() - start) * len(decisions) / len(timed)

    def start_values(self, scores: list[int], first_player: int) -> list[float] | None:
        """What each seat can expect before a round's deal, if the solver knows it or soon will."""
        if not isinstance(self._solver, PerfectPolicy):  # only two players' game has one value
            return None
        if seconds_to_solve(self._options) > MOST_SOLVING_SECONDS:
            return None
        value = self._solver.round_value((scores[first_player], scores[1 - first_player]))
        by_seat = np.array([value, -value] if first_player == 0 else [-value, value])
        return list(self._measured(by_seat, earned=0).tolist())

    def results(self, game: Game) -> list[float]:
        """What each seat got from a finished game."""
        if self.measure == "return":
            return game.returns
        seats = range(self._options.num_players)
        return [1 / len(game.winners) if seat in game.winners else 0.0 for seat in seats]

    def _measured(self, to_come: Floats, earned: float) -> Floats:
        """From returns still to come, to the measure of the whole episode."""
        if self.measure == "return":
            return earned + to_come
        players = self._options.num_players
        return np.clip((to_come * (players - 1) + 1) / players, 0, 1)  # the payoff, inverted

    def _estimates(self, playouts: Mapping[int, Floats], words: Mapping[int, str]) -> MoveValues:
        lowest, highest = (0, 1) if self.measure == "chance" else return_bounds(self._options)
        means = {action: float(outcomes.mean()) for action, outcomes in playouts.items()}
        best = playouts[max(means, key=means.__getitem__)]
        intervals, loss_intervals = {}, {}
        for action, outcomes in playouts.items():
            intervals[action] = mean_interval(outcomes, lowest, highest)
            loss_intervals[action] = mean_interval(
                best - outcomes, lowest - highest, highest - lowest
            )
        return MoveValues(
            means,
            words,
            self.measure,
            False,
            intervals,
            loss_intervals,
            playout_policy=self.playout_policy,
        )


class _AgainstNearEquilibrium:
    """Solves a part of the round when it is first asked about it. Every seat sees which part."""

    def __init__(self, options: Options, progress: bool) -> None:
        if error := obstacle(options):
            raise error
        self._options = options
        self._part = functools.cache(
            lambda aside: solve_part(options, aside, StoppingRule(), progress)
        )

    def solving_seconds(self, games: int) -> float:
        return seconds_for_parts(self._options, games)

    def action_values(self, observations: NDArray[np.float32], masks: Masks) -> ActionValues:
        """As those of `perfect`, for one row."""
        options, [history] = self._options, observations
        policy = self._part(tuple(round_in_history(history, options.num_players).aside))
        generators = [generator_for(history, seed=0)]
        [worlds] = believed_worlds(observations, options, _Slipping(policy), MAX_COUNT, generators)
        walk = Walk(options, PolicyAnswers(policy, options), payoffs_for(options, {}))
        values = np.full(masks.shape, np.nan)
        values[masks] = walk.action_values(belief_states([worlds]))[:, ESTIMATE]
        is_explained = likelihoods(worlds.games, 0, policy, options).any()
        return ActionValues(values, np.array([not is_explained]))


class _Slipping:
    """A policy that gives every move a tiny probability, so that there are always beliefs."""

    observation = "history"

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        weights = self._policy(observations, masks) + _SLIP * masks
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _solver_for(
    options: Options, method: Method, progress: bool
) -> PerfectPolicy | _AgainstNearEquilibrium | None:
    if method == "search":
        return None
    solver: PerfectPolicy | _AgainstNearEquilibrium
    if options.num_players > 2:
        if method == "auto" and obstacle(options):
            return None
        solver = _AgainstNearEquilibrium(options, progress)
    else:
        if method == "auto" and math.isinf(seconds_to_solve(options)):
            return None
        solver = PerfectPolicy(progress=progress, **options.as_dict())
    if method == "auto" and solver.solving_seconds(games=1) > MOST_SOLVING_SECONDS:
        return None
    return solver


def measure_words(measure: Measure) -> str:
    return "Chance of winning" if measure == "chance" else "Expected return"


def basis_words(method: MethodUsed, playout_policy: str | None) -> str:
    if method == "solver":
        return "against perfect play and with best play afterwards"
    if method == "near_equilibrium":
        return (
            "if the others play one near-equilibrium, and with the best reply to it afterwards "
            "(another equilibrium may give other figures)"
        )
    return (
        f"estimated by search (up to {PLAYOUTS:,} playouts a move, "
        f"in which all play as {playout_policy})"
    )


def figure(value: float, measure: Measure) -> str:
    return f"{value:z.1%}" if measure == "chance" else f"{value:z.3f}"


def playout_returns(
    history: Floats, actions: Sequence[int], options: Options, policy: Policy
) -> Floats:
    """The mover's returns still to come: a row for each action, and a column for each playout.

    The worlds agree with the mover's "history" observation. The policy weighs them by the other
    seats' moves so far, and then plays every seat.
    """
    generator, model = generator_for(history, seed=0), EpsilonPolicy(policy, BELIEF_EPSILON)
    [worlds] = believed_worlds(history[None], options, model, _MOST_WORLDS, [generator])
    count = min(PLAYOUTS, _MOST_PLAYOUTS // len(actions))
    picks = generator.choice(len(worlds.games), count, p=worlds.weights / worlds.weights.sum())
    games = play_out([paired_playouts(worlds, picks, actions, generator)], policy, options)
    return games.returns(games.all_rows)[:, 0].reshape(len(actions), count)


@dataclasses.dataclass(frozen=True)
class Advice:
    """What `advise` found. It prints as `onze advise` does.

    Attributes:
        table: The table as the mover sees it, as text.
        values: What each legal action is worth.
        policy: The name of the policy that was asked.
        probabilities: Its probability for each legal action, the likeliest first.
        warnings: What may make those probabilities wrong.
    """

    table: str
    values: MoveValues
    policy: str
    probabilities: dict[int, float]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        moves = [
            LikelyMove(action, self.values.words[action], probability)
            for action, probability in self.probabilities.items()
        ]
        return f"{self.table}\n\n{self.values}\n\n{habits_text(self.policy, moves, self.warnings)}"

    _repr_pretty_ = as_printed


def advise(
    record: RecordOrGame,
    move: int | None = None,
    *,
    policy: Spec | None = None,
    method: Method = "auto",
    progress: bool = True,
) -> Advice:
    """Show a position as its mover sees it, what each move is worth, and what a policy would do.

    Args:
        record: A record of a game, or a `Game`.
        move: The decision, counted from 1. By default, the one where the record stops.
        policy: Anything that `load` takes. By default "master", or else "counter".
        method: How the moves are valued, as for `move_values`.
        progress: Whether a long solve shows a progress bar.

    Returns:
        The advice. Its values are chances of winning, or expected returns under `reward="points"`.

    Raises:
        OnzeError: If the record is faulty, no seat is to move, or the policy cannot be loaded.

    Example:
        >>> options = {"episode": "round", "deck": [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1]}
        >>> advice = advise({"options": options, "cards": [2, 7, 5, 6, 11]}, policy="greedy")
        >>> advice.probabilities[advice.values.best]
        1.0
    """
    record = as_record(record)
    options, moment = Options.parse(record["options"]), decision_at(record, move)
    adviser = Adviser(default_policy(record["options"]) if policy is None else policy, options)
    values = Valuer(options, method=method, progress=progress).values(moment.game)
    moves = adviser.likeliest_moves(moment.game)
    probabilities = {likely.action: likely.probability for likely in moves}
    table = table_text(moment.scene("mover"))
    return Advice(table, values, adviser.name, probabilities, adviser.warnings)


def habits_text(name: str, moves: list[LikelyMove], warnings: tuple[str, ...]) -> str:
    """The moves that a policy makes, without those whose probability would print as zero."""
    made = [move for move in moves if round(move.probability, 3) > 0]
    heading = f"How often {name} would make each move:"
    return "\n".join([heading, *probability_lines(made), *warning_lines(name, warnings)])
