"""Onze in OpenSpiel. After `import onze.openspiel`, use `pyspiel.load_game("onze")`."""

import functools
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from onze.core.errors import OnzeError, require
from onze.core.observations import ObservationKind, observation_layout, observation_size
from onze.core.options import Options
from onze.core.words import move_words, player_names
from onze.engine.actions import NUM_ACTIONS
from onze.engine.state import CHANCE, MAX_PLAYERS, OVER, VALUES, Floats
from onze.integrations.openspiel_policy import as_policy
from onze.integrations.openspiel_state import EngineGame, in_words

if TYPE_CHECKING:
    import pyspiel
else:
    pyspiel = require("pyspiel", "openspiel")

__all__ = ["OnzeGame", "OnzeState", "as_policy"]


def _as_params(options: Options) -> dict[str, Any]:
    return options.as_dict() | {"deck": "_".join(map(str, options.deck))}


# OpenSpiel takes no lists and no None, so 0 and "" stand for what was not given.
_NOT_GIVEN = {"target_score": 0, "players": 0, "variant": ""}
_DEFAULTS = _as_params(Options.parse({})) | _NOT_GIVEN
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
_PLAYER_IDS = {seat: seat for seat in range(MAX_PLAYERS)} | {
    CHANCE: int(pyspiel.PlayerId.CHANCE),
    OVER: int(pyspiel.PlayerId.TERMINAL),
}

# What users' serialised states hold, today's first. Their values are never read.
_SERIALISED_ATTRIBUTES = {"_engine", "_position", "_table", "_earlier_rounds"}
_SERIALISED_NAMES = {
    "onze.adapters.openspiel_position": "replayed_position",
    "onze.core.game": "Game",
    "onze.core.options": "Options",
    "onze.game": "Game",
    "onze.options": "Options",
}


class OnzeGame(pyspiel.Game):
    """Onze as an OpenSpiel game, with explicit chance. `pyspiel.load_game("onze")` makes one.

    Args:
        params: The game's options. Write the deck with underscores, as "1_1_1_0_1_1_1_0_1_0_1".
            "players" is OpenSpiel's usual name for "num_players", and either will do.
            A "variant" sets every option.

    Example:
        >>> import pyspiel, onze.openspiel
        >>> game = pyspiel.load_game("onze", {"players": 3, "episode": "round"})
        >>> game.num_players(), len(game.new_initial_state().chance_outcomes())
        (3, 11)
    """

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
        super().__init__(_GAME_TYPE, facts, _shown(params or {}, options))
        self.options = options
        self._start = EngineGame(options)

    def new_initial_state(self) -> "OnzeState":
        """Return a state that waits for its first card."""
        return OnzeState(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnzeGame, (self.get_parameters(),)  # OpenSpiel's own way loses `options`

    def make_py_observer(self, kind: Any = None, params: Any = None) -> "_Observer | None":
        """Return an observer of all that one seat sees. OpenSpiel's `make_observation` calls this.

        Args:
            kind: An `IIGObservationType`. With perfect recall the tensor is the "history"
                observation, and otherwise "features".
            params: Must be empty.

        Returns:
            None for an observer of only public or only private information, or of several seats.
        """
        if isinstance(kind, Mapping):  # OpenSpiel passes only the parameters for the default kind
            kind, params = None, kind
        if params:
            raise OnzeError(f"an observer takes no parameters, but got {params!r:.80}")
        if kind is None:
            return _Observer(self.options, "features")
        if not kind.public_info or kind.private_info != pyspiel.PrivateInfoType.SINGLE_PLAYER:
            return None
        return _Observer(self.options, "history" if kind.perfect_recall else "features")

    @functools.cached_property
    def _information_state_observer(self) -> Any:
        return self.make_py_observer(pyspiel.IIGObservationType(perfect_recall=True), {})

    @functools.cached_property
    def _default_observer(self) -> Any:
        return self.make_py_observer(pyspiel.IIGObservationType(perfect_recall=False), {})


class OnzeState(pyspiel.State):
    """A position of an `OnzeGame`, with the usual methods of an OpenSpiel state.

    A chance outcome is a card's value, and an action is one of Onze's action numbers.
    `game.new_initial_state()` makes a state.
    """

    _engine: EngineGame

    def __init__(self, game: OnzeGame) -> None:
        super().__init__(game)
        self.__dict__["_engine"] = game._start.clone()  # past `__setattr__`, for every clone's sake

    def current_player(self) -> int:
        """Return the seat to move, or OpenSpiel's id for chance or for the end."""
        return _PLAYER_IDS[self._engine.actor]

    def is_terminal(self) -> bool:
        """Say whether the episode is over."""
        return self._engine.actor == OVER

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """Return each card that may come next, with its probability."""
        return self._engine.chance_outcomes()

    def returns(self) -> list[float]:
        """Return each seat's summed rewards, which are all paid at the episode's end."""
        engine = self._engine
        return engine.returns() if self.is_terminal() else [0.0] * engine.options.num_players

    # OpenSpiel has the next five too, but its own call back into Python several times each, and
    # make a new state to learn a tensor's size. Unusual arguments are still left to them.

    def is_chance_node(self) -> bool:
        """Say whether a card is to leave the deck."""
        return self._engine.actor == CHANCE

    def rewards(self) -> list[float]:
        """Return each seat's reward for the last step, which is 0 until the episode ends."""
        return self.returns()

    def legal_actions(self, player: int | None = None) -> list[int]:
        """Return a seat's actions, by default the mover's; or the cards that may come next."""
        actor = self._engine.actor
        player = self.current_player() if player is None else player
        if actor != CHANCE and type(player) is int and player >= 0:
            return self._legal_actions(player) if player == actor else []
        actions: list[int] = super().legal_actions(player)
        return actions

    def information_state_tensor(self, player: int | None = None) -> list[float]:
        """Return a seat's "history" observation, by default the mover's."""
        observer = self.get_game()._information_state_observer
        return self._tensor(observer, player, pyspiel.State.information_state_tensor)

    def observation_tensor(self, player: int | None = None) -> list[float]:
        """Return a seat's "features" observation, by default the mover's."""
        observer = self.get_game()._default_observer
        return self._tensor(observer, player, pyspiel.State.observation_tensor)

    def resample_from_infostate(self, player: int, uniform: Callable[[], float]) -> "OnzeState":
        """Draw a state that a seat cannot tell from this one, by its chance probability.

        Args:
            player: The seat. Every card that it has not seen is drawn again, in all rounds.
            uniform: Returns random numbers from 0 up to 1, like a `UniformProbabilitySampler`.
        """
        state = OnzeState(self.get_game())
        cards = iter(self._engine.resampled_cards(player, uniform))
        for step in self.history():
            state.apply_action(next(cards) if state.is_chance_node() else step)
        return state

    def _legal_actions(self, player: int) -> list[int]:
        return self._engine.legal_actions()

    def _apply_action(self, action: int) -> None:
        self._engine.apply(action)

    def _action_to_string(self, player: int, action: int) -> str:
        if player == pyspiel.PlayerId.CHANCE:
            return f"card {action}"
        return move_words(action, player, player_names(self.num_players()))

    def _tensor(
        self, observer: Any, player: int | None, openspiels: Callable[..., list[float]]
    ) -> list[float]:
        player = self.current_player() if player is None else player
        if type(player) is not int or not 0 <= player < self._engine.options.num_players:
            return openspiels(self, player)
        observer.set_from(self, player)
        return _mostly_zeros(observer.tensor)

    def _observation(self, seat: int, kind: ObservationKind) -> Floats:
        return self._engine.observe(seat, kind)

    def _recollection(self, seat: int) -> str:
        return self._engine.recollection(seat)

    def __setattr__(self, name: str, value: Any) -> None:
        # OpenSpiel restores a serialised state's history, and then sets its pickled attributes.
        if name in _SERIALISED_ATTRIBUTES and type(value) is not EngineGame:
            name, value = "_engine", self.get_game()._start.clone()
            for step in self.history():
                value.apply(step)
        object.__setattr__(self, name, value)

    def __str__(self) -> str:
        return " ".join(
            f"{'card' if step.player < 0 else f'seat{step.player}'}:{step.action}"
            for step in self.full_history()
        )


class _Observer:
    def __init__(self, options: Options, kind: ObservationKind) -> None:
        self._kind = kind
        self.tensor = np.zeros(observation_size(self._kind, options), np.float32)
        layout = observation_layout(self._kind, **options.as_dict())
        self.dict = {name: self.tensor[block] for name, block in layout.items()}

    def set_from(self, state: OnzeState, player: int) -> None:
        self.tensor[:] = state._observation(player, self._kind)

    def string_from(self, state: OnzeState, player: int) -> str:
        if self._kind == "history":
            return f"seat {player}\n{state._recollection(player)}"
        return f"seat {player}\n{in_words(state._observation(player, self._kind), self._kind)}"


def _mostly_zeros(tensor: Floats) -> list[float]:
    """`tensor.tolist()`, without making a new float for each 0."""
    entries = [0.0] * len(tensor)
    (places,) = tensor.nonzero()
    for place, value in zip(places.tolist(), tensor[places].tolist()):  # noqa: B905
        entries[place] = value
    return entries


def _given(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that the user gave.

    `load_game` passes those in alphabetical order, and appends the defaults of the rest. So all
    up to the last that is no default are the user's. That covers whatever could contradict
    "players" or "variant", since it sorts before them.
    """
    items = list(params.items())
    if params.keys() == _DEFAULTS.keys():
        while items and items[-1] in _DEFAULTS.items():
            items.pop()
    return {name: value for name, value in items if (name, value) not in _NOT_GIVEN.items()}


def _parse(params: Mapping[str, Any]) -> Options:
    given = _given(params)
    if players := given.pop("players", 0):
        # Stored games spell out every parameter, and some have `num_players=2,players=3`.
        is_spelt_out = all(name in given for name in _DEFAULTS if name < "players")
        if is_spelt_out and given["num_players"] == _DEFAULTS["num_players"]:
            given["num_players"] = players
        if given.setdefault("num_players", players) != players:
            raise OnzeError(
                f"players is {players}, but num_players is {given['num_players']}; give only one"
            )
    if "deck" in given:
        try:
            given["deck"] = [int(copies) for copies in given["deck"].split("_")]
        except (AttributeError, ValueError):
            message = f"write the deck as {_DEFAULTS['deck']}, not {given['deck']!r}"
            raise OnzeError(message) from None
    return Options.parse(given)


def _shown(params: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """The parameters in the game's string, which all agree with the game that is played."""
    shown = _DEFAULTS | dict(params) | _as_params(options)
    if not shown["variant"]:
        del shown["variant"]
        shown["target_score"] = params.get("target_score", 0)
    return shown


class _Unread:
    """Takes the place of a class or function that a serialised state names, once that has moved."""

    def __init__(self, *_: object) -> None:
        pass


for _module, _name in _SERIALISED_NAMES.items():
    vars(sys.modules.setdefault(_module, ModuleType(_module))).setdefault(_name, _Unread)

pyspiel.register_game(_GAME_TYPE, OnzeGame)
