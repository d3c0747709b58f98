"""The game's options: their defaults, limits and named variants, and their form in the engine."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, get_args

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, did_you_mean
from onze.core.user_input import (
    is_list,
    one_of,
    read_choice,
    read_integer,
    read_integers,
    read_switch,
)
from onze.engine import kernels
from onze.engine.rules import cards_aside
from onze.engine.state import MAX_PLAYERS, STATE, VALUES, States

MAX_COPIES = 4
MAX_CARDS = 32
MAX_TARGET = 100
DEFAULT_TARGETS = {2: 15, 3: 11, 4: 8}
_GAME_BYTES = np.dtype(f"V{STATE.itemsize}")

# The default comes first.
Episode: TypeAlias = Literal["match", "round"]
Reward: TypeAlias = Literal["win", "points"]
FourTrigger: TypeAlias = Literal["played", "held"]
ForcedDiscard: TypeAlias = Literal["applied", "inert"]
EmptyDeck: TypeAlias = Literal["out", "cancelled"]
CHOICES = {
    "episode": get_args(Episode),
    "reward": get_args(Reward),
    "four_trigger": get_args(FourTrigger),
    "forced_discard": get_args(ForcedDiscard),
    "empty_deck": get_args(EmptyDeck),
}

# The benchmark's games. A variant spells out every option, and never changes.
Variant: TypeAlias = Literal[
    "tiny",
    "small",
    "round",
    "match",
    "small-3",
    "round-3",
    "match-3",
    "small-4",
    "round-4",
    "match-4",
]

_MATCH = {
    "num_players": 2,
    "deck": (1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1),
    "target_score": 15,
    "episode": "match",
    "reward": "win",
    "aside_face_up": True,
    "four_trigger": "played",
    "forced_discard": "applied",
    "empty_deck": "out",
}
_ROUND = _MATCH | {"episode": "round"}
_THREE = {"num_players": 3, "target_score": 11}
_FOUR = {"num_players": 4, "target_score": 8}

VARIANTS: dict[Variant, dict[str, Any]] = {
    "tiny": _ROUND | {"deck": (2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 2), "aside_face_up": False},
    "small": _ROUND | {"deck": (1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1)},
    "round": _ROUND,
    "match": _MATCH,
    "small-3": _ROUND | _THREE | {"deck": (1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 2)},
    "round-3": _ROUND | _THREE,
    "match-3": _MATCH | _THREE,
    "small-4": _ROUND | _FOUR | {"deck": (0, 1, 1, 0, 2, 0, 2, 0, 1, 0, 2)},
    "round-4": _ROUND | _FOUR,
    "match-4": _MATCH | _FOUR,
}


class GameOptions(TypedDict, total=False):
    """The game's options, as keywords. Every one may be left out.

    Attributes:
        variant: The name of one of the benchmark's games: "tiny", "small", "round" or "match",
            or for more players "small-3", "round-3", "match-3", "small-4", "round-4" or "match-4".
            It sets every other option, and one that differs is refused.
        num_players: 2 (the default), 3 or 4.
        deck: How many copies the deck has of each value from 1 to 11. Each count is 0 to 4, and
            the deck has 5 to 32 cards (at least 6 with four players). The default is one of each.
        target_score: The points that win a match, from 1 to 100. The default is 15 with two
            players, 11 with three and 8 with four.
        episode: Whether an episode is a whole "match" (the default) or one "round".
        reward: "win" (the default) pays the winners when the episode ends. "points" pays after
            each round, in proportion to the winning card.
        aside_face_up: Whether everyone sees the cards set aside. They do by default.
        four_trigger: Whether a 4 shuffles a 6 away when it is "played" (the default), or as soon
            as the two are "held" together.
        forced_discard: Whether a card discarded through a 1 is "applied" (the default) or "inert".
        empty_deck: Whether a 1 played with an empty deck puts its target "out" (the default), or
            is "cancelled".

    Example:
        >>> import onze
        >>> options: onze.GameOptions = {"num_players": 3, "episode": "round"}
        >>> onze.Game(**options).scores
        [0, 0, 0]
    """

    variant: Variant | None
    num_players: int
    deck: Sequence[int] | NDArray[np.integer[Any]] | None
    target_score: int | None
    episode: Episode
    reward: Reward
    aside_face_up: bool
    four_trigger: FourTrigger
    forced_discard: ForcedDiscard
    empty_deck: EmptyDeck


class UnknownOptionError(OnzeError):
    """A keyword that is no option of the game. Whoever passed it on may know what was meant."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(option, message)
        self.option = option

    def __str__(self) -> str:
        return str(self.args[1])


@dataclasses.dataclass(frozen=True)
class Options:
    """A checked and complete set of options. Build one with `parse`."""

    num_players: int
    deck: tuple[int, ...]
    target_score: int
    episode: Episode
    reward: Reward
    aside_face_up: bool
    four_trigger: FourTrigger
    forced_discard: ForcedDiscard
    empty_deck: EmptyDeck

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        given = without_variant(given)
        for name in given:
            if name not in NAMES:
                raise UnknownOptionError(
                    name, f"unknown option {name!r}; {did_you_mean(name, KEYWORDS)}"
                )
        players = read_integer(given.get("num_players", 2), "num_players", 2, MAX_PLAYERS)
        target = given.get("target_score")
        target = DEFAULT_TARGETS[players] if target is None else target
        face_up = given.get("aside_face_up", True)
        if not isinstance(face_up, bool | np.bool_):
            raise OnzeError(f"aside_face_up must be True or False, not {face_up!r}")
        return cls(
            num_players=players,
            deck=_parse_deck(given.get("deck"), players),
            target_score=read_integer(target, "target_score", 1, MAX_TARGET),
            aside_face_up=bool(face_up),
            **{
                name: one_of(given.get(name, choices[0]), name, choices)
                for name, choices in CHOICES.items()
            },
        )

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Options":
        """Parse options from a file or a person, where 3.0 is 3 and "ROUND" is "round"."""
        return cls.parse({name: _read_option(name, value) for name, value in given.items()})

    def as_dict(self) -> dict[str, Any]:
        """Every option, in a form that JSON and `parse` both take."""
        return vars(self) | {"deck": list(self.deck)}

    @property
    def variant(self) -> Variant | None:
        """The name of this game, if it is one of the benchmark's."""
        return next((name for name, fixed in VARIANTS.items() if fixed == vars(self)), None)

    @property
    def max_draws(self) -> int:
        """The cards left after the deal, which also bounds a round's decisions."""
        return sum(self.deck) - cards_aside(self.num_players) - self.num_players

    def new_games(self, count: int) -> States:
        """Games that wait for their first card."""
        return take_games(_new_game(self), np.zeros(count, np.int64))


NAMES = tuple(field.name for field in dataclasses.fields(Options))
KEYWORDS = (*NAMES, "variant")


def without_variant(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with a variant's name replaced by all that it stands for.

    Call this before filling in options from anywhere else, since a variant leaves none open.
    """
    others = {name: value for name, value in given.items() if name != "variant"}
    if given.get("variant") is None:
        return others
    variant = one_of(given["variant"], "variant", tuple(VARIANTS))
    fixed = Options(**VARIANTS[variant]).as_dict()
    stated = {name: value for name, value in others.items() if value is not None}
    game = Options.parse(fixed | stated)
    asked = game.as_dict()
    for name in stated:
        if asked[name] != fixed[name]:
            raise OnzeError(
                f"the variant {variant!r} has {name}={fixed[name]!r}, not {asked[name]!r}; "
                f"to change an option, leave the variant out and give {_in_both_forms(game)}"
            )
    return others | fixed


def unusual_options(game: Options) -> dict[str, Any]:
    """The fewest options that give this game, since the others have their defaults."""
    usual = Options.parse({"num_players": game.num_players})
    return differing_options(game.as_dict(), dataclasses.replace(usual, num_players=2))


def _in_both_forms(game: Options) -> str:
    options, flags = unusual_options(game), []
    for name, value in options.items():
        flag = name.replace("_", "-")
        text = ",".join(map(str, value)) if name == "deck" else value
        flags.append(f"--no-{flag}" if value is False else f"--{flag} {text}")
    return f"{as_keywords(options)} ({' '.join(flags)})" if options else "no options"


def take_games(games: States, rows: Any) -> States:
    """Copy some games. NumPy copies records field by field, and plain bytes far faster."""
    chosen = games.view(_GAME_BYTES)[rows]  # a slice gives only a view
    taken: States = (chosen if chosen.flags.owndata else chosen.copy()).view(STATE)
    return taken


def put_games(games: States, rows: Any, source: States) -> None:
    games.view(_GAME_BYTES)[rows] = source.view(_GAME_BYTES)


def joined_games(*parts: States) -> States:
    joined: States = np.concatenate([part.view(_GAME_BYTES) for part in parts]).view(STATE)
    return joined


@functools.lru_cache(maxsize=64)
def _new_game(options: Options) -> States:
    game = np.zeros(1, STATE)
    game["players"] = options.num_players
    game["full_deck"][0, 1:] = options.deck
    game["target_score"] = options.target_score
    game["single_round"] = options.episode == "round"
    game["points_reward"] = options.reward == "points"
    game["aside_face_up"] = options.aside_face_up
    game["four_when_held"] = options.four_trigger == "held"
    game["inert_discards"] = options.forced_discard == "inert"
    game["empty_deck_cancels"] = options.empty_deck == "cancelled"
    kernels.restart(game, False)
    return game


def _read_option(name: str, value: Any) -> Any:
    if name in CHOICES:
        return read_choice(value, name, CHOICES[name])
    if name == "variant" and value is not None:
        return read_choice(value, name, tuple(VARIANTS))
    if name == "aside_face_up":
        return read_switch(value, name)
    return read_integers(value, name) if name == "deck" and value is not None else value


def _parse_deck(deck: Any, players: int) -> tuple[int, ...]:
    if deck is None:
        return (1,) * VALUES
    if isinstance(deck, np.ndarray):
        deck = deck.tolist()
    if not is_list(deck) or len(deck) != VALUES:
        raise OnzeError(f"deck must be {VALUES} counts, for the values 1 to 11, not {deck!r:.80}")
    counts = tuple(
        read_integer(count, f"the deck's count of card {value}", 0, MAX_COPIES)
        for value, count in enumerate(deck, start=1)
    )
    fewest = cards_aside(players) + players + 1
    if not fewest <= sum(counts) <= MAX_CARDS:
        raise OnzeError(
            f"deck must hold {fewest} to {MAX_CARDS} cards with {players} players, "
            f"not {sum(counts)}"
        )
    return counts


# Whether a policy, such as a checkpoint, was made for the game that it is asked to play


def differing_options(own: Mapping[str, Any], game: Options) -> dict[str, Any]:
    """Those of `own` that have another value in the game."""
    played = game.as_dict()
    return {name: value for name, value in own.items() if not np.array_equal(value, played[name])}


def as_keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def check_options(name: str, own: Mapping[str, Any], game: Options) -> None:
    if made := differing_options(own, game):
        asked = {option: game.as_dict()[option] for option in made}
        raise OnzeError(
            f"{name} was made for {as_keywords(made)}, but this game has {as_keywords(asked)}"
        )
