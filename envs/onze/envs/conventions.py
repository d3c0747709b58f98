"""What all environments have in common: arguments, spaces, seeds, illegal actions and rendering."""

import inspect
import secrets
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_differing_spaces
from numpy.typing import NDArray

from onze.core.errors import IllegalActionError, OnzeError, OnzeWarning, did_you_mean
from onze.core.observations import View, observation_bounds
from onze.core.options import (
    GameOptions,
    Options,
    UnknownOptionError,
    as_keywords,
    differing_options,
    unusual_options,
)
from onze.core.record import Record
from onze.core.streams import MAX_SEED
from onze.core.user_input import read_choice, read_integer
from onze.rendering import FPS, MODES, Renderer, RenderMode

IllegalAction: TypeAlias = Literal["raise", "forfeit"]

RESET_FIRST = "call reset() first"


def parse_options(environment: type, options: Mapping[str, Any]) -> Options:
    """A misspelt argument ends up among the options, whose own check knows only other options."""
    try:
        return Options.parse(options)
    except UnknownOptionError as error:
        *own, _ = inspect.signature(environment).parameters  # the last is **options
        hint = did_you_mean(error.option, [*own, *GameOptions.__annotations__])
        if error.option == "seed":
            hint = "give it to reset(seed=...)"
        raise UnknownOptionError(error.option, f"unknown option {error.option!r}; {hint}") from None


def refuse_change(name: str, value: Any, render_mode: str | None) -> None:
    """Refuse an assignment to an argument, since the game would go on as before."""
    if name != "render_mode" or value != render_mode:  # SB3 assigns the mode that it has read
        raise OnzeError(
            f"{name} is chosen when the environment is made; make a new one with "
            f"{name}={value!r:.80}"
        )


class GameBox(spaces.Box):
    """The space of an observation. Its attribute `onze` names the game.

    SB3 saves the space of a model's first environment in the zip, and `set_env` takes any other
    whose space is equal. So two games' spaces are equal only if the observations themselves will
    show that the game has changed. Zips name this class, so it must stay in this module.
    """

    onze: Any = None  # in one that a library has built after this one's type

    def __eq__(self, other: Any) -> bool:
        is_equal, label = super().__eq__(other), getattr(other, "onze", None)
        if not (is_equal and self.onze and label):
            return is_equal
        game = Options.parse(self.onze["options"])
        changed = differing_options(label["options"], game)
        if self.onze["observation"] != "features":
            return not changed
        return list(changed) != ["target_score"] or game.episode == "round"  # they show the others

    def __repr__(self) -> str:
        if not self.onze:
            return super().__repr__()
        game = as_keywords(unusual_options(Options.parse(self.onze["options"])))
        return f"Box({self.shape[0]} floats: {self.onze['observation']!r} in Onze({game}))"


# Gymnasium looks this one up by the exact type.
batch_differing_spaces.register(GameBox, batch_differing_spaces.dispatch(spaces.Box))


def vector_space(kind: str, options: Options) -> spaces.Space[Any]:
    highest = observation_bounds(kind, options)
    space = GameBox(np.zeros_like(highest), highest, dtype=np.float32)
    space.onze = {"observation": kind, "options": options.as_dict()}
    return space


def chosen_seed(seed: Any, dealt_before: bool) -> int | None:
    """The seed for a reset. None goes on to the one that follows the last game's."""
    if seed is not None:
        return read_integer(seed, "seed", 0) & MAX_SEED  # Gymnasium's own seeds have 128 bits
    return None if dealt_before else secrets.randbits(64)


class IllegalActionRule:
    """Raises for an illegal action, or lets it forfeit and warns the first time."""

    def __init__(self, rule: IllegalAction) -> None:
        self._forfeits = read_choice(rule, "illegal_action", get_args(IllegalAction)) == "forfeit"
        self._warned = False

    def apply(self, error: IllegalActionError, in_action_space: bool) -> None:
        if not (self._forfeits and in_action_space):
            raise error
        if not self._warned:
            message = f"{error} It forfeits the game, as later ones will without this warning."
            warnings.warn(message, OnzeWarning, stacklevel=2)
            self._warned = True


Frame: TypeAlias = str | NDArray[np.uint8] | None

METADATA: dict[str, Any] = {"render_modes": list(MODES), "render_fps": FPS}


class Screen:
    def __init__(self, mode: RenderMode | None, view: View | None, players: int) -> None:
        self.mode = mode
        self._renderer = None if mode is None else Renderer(mode)
        self._view: Any = None
        if isinstance(view, str):
            self._view = read_choice(view, "render_view, unless it is a seat,", ("mover", "all"))
        elif view is not None:
            self._view = read_integer(view, "render_view", 0, players - 1)

    def draw(self, record: Callable[[], Record], default_view: View) -> Frame:
        if self._renderer is None:
            message = "render() needs an environment made with a render_mode"
            warnings.warn(message, OnzeWarning, stacklevel=3)
            return None
        return self._renderer.render(record(), default_view if self._view is None else self._view)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
