"""What a record holds, and how one that a person typed or a program saved is put in order."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from onze.core.errors import OnzeError, closest
from onze.core.files import check_version
from onze.core.options import NAMES, GameOptions, Options
from onze.core.user_input import is_list, read_integer

VERSION = 2  # adds "start". A record without that key is written as version 1.
MAX_ENTRIES = 50_000  # cards or actions: more than the longest match has

_KEYS = ("version", "options", "cards", "actions", "forfeit")
_CLOSE_SPELLING = 0.8


class Start(TypedDict):
    """Where a record begins, if that is not the beginning of the match.

    Attributes:
        scores: Each seat's score before the record's first round.
        first_player: The seat that starts that round.
    """

    scores: list[int]
    first_player: int


class Record(TypedDict):
    """A game as a plain dict, which fixes it without a seed. It holds the hidden cards too.

    Onze keeps any further keys that you add.

    Attributes:
        version: The format's version: 2 if the record has a `start`, and otherwise 1.
        options: Every option of the game.
        cards: Every card taken from the deck, in order: set aside, dealt and drawn.
        actions: Every action, in order.
        forfeit: The illegal action that ended the game, if one did.
        players: A name for each seat, if the record's maker gave names.
        invalid_replies: The moves, counted from 1, that were made at random because a language
            model gave no valid reply.
        start: The scores and the first player, if the record begins within a match.
    """

    version: int
    options: GameOptions
    cards: list[int]
    actions: list[int]
    forfeit: NotRequired[int]
    players: NotRequired[list[str]]
    invalid_replies: NotRequired[list[int]]
    start: NotRequired[Start]


def start_of(record: Record) -> Start | None:
    """A "start" without scores in a version-1 record is a key of the user's own."""
    return record.get("start") if record["version"] >= 2 else None


def tidied(record: Any) -> Record:
    """Check a record's form and fill in its defaults. Keys of the user's own are kept."""
    return tidied_with_options(record)[0]


def tidied_with_options(record: Any) -> tuple[Record, Options]:
    if not isinstance(record, Mapping):
        raise OnzeError(f'a record must be a JSON object with "cards", not {record!r:.40}')
    tidy = dict(zip(_checked_keys(tuple(record)), record.values(), strict=True))
    for key in ("version", "options", "forfeit", "start"):
        if key in tidy and _is_empty_cell(tidy[key]):
            del tidy[key]
    tidy = {"version": 1} | tidy
    if type(tidy["version"]) is not int:
        tidy["version"] = read_integer(tidy["version"], "the record's format version")
    check_version(tidy, "the record", VERSION)
    options = _options(tidy.get("options", {}))
    tidy["options"] = options.as_dict()
    tidy["cards"] = _integers(tidy["cards"], "cards", 'entry {} of "cards"')
    tidy["actions"] = _integers(tidy.get("actions", []), "actions", "move {}")
    if "forfeit" in tidy:
        tidy["forfeit"] = read_integer(tidy["forfeit"], '"forfeit"')
    if "start" in tidy and (tidy["version"] >= 2 or _has_scores(tidy["start"])):
        tidy["version"], tidy["start"] = VERSION, _start(tidy["start"], options)
    return cast(Record, tidy), options


def is_tidy_like(record: Any, tidy: Record) -> bool:
    """Whether a record needs no tidying, and has the same options, start and forfeit as `tidy`."""
    try:
        return (
            type(record) is dict
            and record.keys() == tidy.keys()
            and record["version"] == tidy["version"]
            and record["options"] == tidy["options"]
            and record.get("start") == tidy.get("start")
            and record.get("forfeit") == tidy.get("forfeit")
            and _is_integer_list(record["cards"])
            and _is_integer_list(record["actions"])
        )
    except (ValueError, TypeError):  # an array, or pandas' NA, is neither equal nor unequal
        return False


def without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise OnzeError(f"{key!r:.40} is given twice")
    return content


def _is_empty_cell(value: Any) -> bool:
    """A table of records, such as a pandas frame, has None or NaN where a record lacks a key."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _has_scores(start: Any) -> bool:
    return isinstance(start, Mapping) and "scores" in _plain_keys(start)


def _plain_keys(keys: Iterable[Any]) -> list[str]:
    return list(without_repeats([(str(key).strip().lower(), None) for key in keys]))


@functools.lru_cache(maxsize=64)  # the records of a file have few sets of keys
def _checked_keys(given: tuple[Any, ...]) -> list[str]:
    """The format's keys in lower case, and the user's own as they were spelt.

    A misplaced key is refused, since ignoring it would replay another game than was meant.
    """
    keys = _plain_keys(given)
    absent = [key for key in _KEYS if key not in keys]
    for key in keys:
        if key in NAMES:
            raise OnzeError(f'{key!r} belongs inside "options"')
        meant = closest("actions" if key == "moves" else key, absent, _CLOSE_SPELLING)
        if meant and key not in _KEYS:
            raise OnzeError(f"unknown key {key!r}; did you mean {meant!r}?")
    if "cards" in absent:
        raise OnzeError('the record has no "cards"')
    return [
        key if key in Record.__annotations__ else str(spelt)
        for key, spelt in zip(keys, given, strict=True)
    ]


def _options(given: Any) -> Options:
    if not isinstance(given, Mapping):
        raise OnzeError(f'"options" must be an object, not {given!r:.40}')
    values = [tuple(value) if isinstance(value, list) else value for value in given.values()]
    try:
        return _read_options(tuple(given), *values)
    except TypeError:  # a value, such as an array, cannot be a key of the cache
        return _read_options.__wrapped__(tuple(given), *values)


@functools.lru_cache(maxsize=64, typed=True)  # and few sets of options
def _read_options(names: tuple[Any, ...], *values: Any) -> Options:
    return Options.read(dict(zip(_plain_keys(names), values, strict=True)))


def _is_integer_list(values: Any) -> bool:
    return type(values) is list and len(values) <= MAX_ENTRIES and set(map(type, values)) <= {int}


def _integers(values: Any, key: str, entry: str) -> list[int]:
    if not is_list(values):
        if np.ndim(values) != 1:
            raise OnzeError(f'"{key}" must be a list of integers, not {values!r:.40}')
        values = np.asarray(values).tolist()
    if len(values) > MAX_ENTRIES:
        raise OnzeError(f'"{key}" has {len(values):,} entries, and the limit is {MAX_ENTRIES:,}')
    if _is_integer_list(listed := list(values)):
        return listed
    return [read_integer(value, entry.format(place)) for place, value in enumerate(values, start=1)]


def _start(given: Any, options: Options) -> Start:
    keys = _plain_keys(given) if isinstance(given, Mapping) else []
    if sorted(keys) != ["first_player", "scores"]:
        raise OnzeError(f'"start" must have "scores" and "first_player", not {given!r:.80}')
    start, players = dict(zip(keys, given.values(), strict=True)), options.num_players
    scores = _integers(start["scores"], "scores", 'entry {} of "scores"')
    highest = options.target_score - 1 if options.episode == "match" else 0
    if len(scores) != players or not all(0 <= score <= highest for score in scores):
        raise OnzeError(
            f'"scores" must be {players} numbers from 0 to {highest}, not {scores!r:.40}'
        )
    first = read_integer(start["first_player"], '"first_player"', 0, players - 1)
    return {"scores": scores, "first_player": first}
