"""Onze in OpenSpiel. After `import onze.openspiel`, use `pyspiel.load_game("onze")`."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from onze.adapters.resampling import resampled_steps
from onze.core.errors import OnzeError, require
from onze.core.game import Game, engine_state
from onze.core.observations import observation_layout, observation_size
from onze.core.options import Options
from onze.core.words import move_words, player_names
from onze.engine import history
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import BETWEEN_ROUNDS, CHANCE, MAX_DRAWS, MAX_PLAYERS, OVER, VALUES

if TYPE_CHECKING:
    import pyspiel
else:
    pyspiel = require("pyspiel", "openspiel")

__all__ = ["OnzeGame", "OnzeState"]

# OpenSpiel takes no lists and no None. A target of 0 stands for the usual one.
_DEFAULTS = Options.parse({}).as_dict() | {"deck": "_".join("1" * VALUES), "target_score": 0}
_GAME_TYPE = pyspiel.GameType(
    short_name="onze",
    long_name="Onze",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=MAX_PLAYERS,
    min_num_players=2,
    provides_information_state_string=True,
    provides_information_state_tensor=True,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_DEFAULTS,
)
_PLAYER_IDS = {CHANCE: pyspiel.PlayerId.CHANCE, OVER: pyspiel.PlayerId.TERMINAL}


class OnzeGame(pyspiel.Game):
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        options = _parse(params or {})
        players = options.num_players
        rounds = 1 if options.episode == "round" else players * (options.target_score - 1) + 1
        stake = float(rounds if options.reward == "points" else 1)
        facts = pyspiel.GameInfo(
            num_distinct_actions=NUM_ACTIONS,
            max_chance_outcomes=VALUES + 1,  # an outcome is a card's value
            num_players=players,
            min_utility=-stake / (players - 1),
            max_utility=stake,
            utility_sum=0.0,
            # OpenSpiel takes this as the bound on a Python game's chance events too.
            max_game_length=rounds * (sum(options.deck) + options.max_draws),
        )
        super().__init__(_GAME_TYPE, facts, dict(params or {}))
        self.options = options

    def new_initial_state(self) -> "OnzeState":
        return OnzeState(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnzeGame, (self.get_parameters(),)  # OpenSpiel's own way loses `options`

    def make_py_observer(self, kind: Any = None, params: Any = None) -> "_Observer":
        if isinstance(kind, Mapping):  # OpenSpiel passes only the parameters for the default kind
            kind, params = None, kind
        one_seat = pyspiel.PrivateInfoType.SINGLE_PLAYER
        if params or (
            kind is not None and not (kind.public_info and kind.private_info == one_seat)
        ):
            raise OnzeError("an observer sees all that one seat sees, and takes no parameters")
        return _Observer(self.options, kind is not None and kind.perfect_recall)


class OnzeState(pyspiel.State):
    def __init__(self, game: OnzeGame) -> None:
        super().__init__(game)
        self._table = Game(**game.options.as_dict())
        self._earlier_rounds = ("",) * game.options.num_players  # as each seat saw them

    def current_player(self) -> int:
        actor = self._table.actor
        return int(_PLAYER_IDS.get(actor, actor))

    def is_terminal(self) -> bool:
        return self._table.actor == OVER

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return self._table.chance_outcomes()

    def returns(self) -> list[float]:
        """All of a match's points are paid at its end."""
        return self._table.returns if self.is_terminal() else [0.0] * self.num_players()

    def resample_from_infostate(self, player: int, uniform: Callable[[], float]) -> "OnzeState":
        """A state that the player cannot tell from this one, drawn by its chance probability."""
        game = self.get_game()
        state = OnzeState(game)
        for step in resampled_steps(game.options, self.history(), player, uniform):
            state.apply_action(step)
        return state

    def _legal_actions(self, player: int) -> list[int]:
        return self._table.legal_actions()

    def _apply_action(self, action: int) -> None:
        earlier = self._earlier_rounds
        if engine_state(self._table)["phase"][0] == BETWEEN_ROUNDS:
            earlier = tuple(self._recollection(seat) + "\n" for seat in range(len(earlier)))
        self._table.apply(action)
        self._earlier_rounds = earlier

    def _action_to_string(self, player: int, action: int) -> str:
        if player == pyspiel.PlayerId.CHANCE:
            return f"card {action}"
        return move_words(action, player, player_names(self.num_players()))

    def _recollection(self, seat: int) -> str:
        return self._earlier_rounds[seat] + _in_words(self._table, seat, "history")

    def __str__(self) -> str:
        return " ".join(
            f"{'card' if step.player < 0 else f'seat{step.player}'}:{step.action}"
            for step in self.full_history()
        )


class _Observer:
    """The tensor is the "history" observation with perfect recall, and "features" without."""

    def __init__(self, options: Options, perfect_recall: bool) -> None:
        self._kind = "history" if perfect_recall else "features"
        self.tensor = np.zeros(observation_size(self._kind, options), np.float32)
        layout = observation_layout(self._kind, **options.as_dict())
        self.dict = {name: self.tensor[block] for name, block in layout.items()}

    def set_from(self, state: OnzeState, player: int) -> None:
        self.tensor[:] = state._table.observe(player, self._kind)

    def string_from(self, state: OnzeState, player: int) -> str:
        if self._kind == "history":
            return f"seat {player}\n{state._recollection(player)}"
        return f"seat {player}\n{_in_words(state._table, player, self._kind)}"


def _in_words(table: Game, seat: int, kind: str) -> str:
    """An observation's entries that are not 0, by name. So a string can leak no more than it."""
    row = table.observe(seat, kind)
    names = _entry_names(kind)
    places = np.flatnonzero(row)
    return " ".join(
        names[place] if value == 1 else f"{names[place]}={value:.4g}"
        for place, value in zip(places.tolist(), row[places].tolist(), strict=True)
    )


@functools.cache
def _entry_names(kind: str) -> list[str]:
    """Entries are numbered from 1 in a block by value, and from 0 in any other."""
    blocks = observation_layout(kind)
    if kind == "history":
        blocks = history.HEADER_LAYOUT | {
            f"draw{draw + 1}.{name}": block
            for draw in range(MAX_DRAWS)
            for name, block in history.DRAW_LAYOUT.items()
        }
    names = []
    for name, block in blocks.items():
        length = block.stop - block.start
        if length == MAX_PLAYERS * VALUES:
            names += [f"{name}[{i // VALUES},{i % VALUES + 1}]" for i in range(length)]
        else:
            names += [name + f"[{i + (length == VALUES)}]" * (length > 1) for i in range(length)]
    return names


def _parse(params: Mapping[str, Any]) -> Options:
    given: dict[str, Any] = _DEFAULTS | dict(params)
    try:
        deck = [int(copies) for copies in given["deck"].split("_")]
    except (AttributeError, ValueError):
        raise OnzeError(f"write the deck as {_DEFAULTS['deck']}, not {given['deck']!r}") from None
    return Options.parse(given | {"deck": deck, "target_score": given["target_score"] or None})


pyspiel.register_game(_GAME_TYPE, OnzeGame)
