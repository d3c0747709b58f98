"""The benchmark's games, by name. A variant spells out every option, and never changes."""

from typing import Any, Literal, TypeAlias

Variant: TypeAlias = Literal["tiny", "small", "round", "match", "match-3", "match-4"]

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

VARIANTS: dict[Variant, dict[str, Any]] = {
    "tiny": _ROUND | {"deck": (2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 2), "aside_face_up": False},
    "small": _ROUND | {"deck": (1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1)},
    "round": _ROUND,
    "match": _MATCH,
    "match-3": _MATCH | {"num_players": 3, "target_score": 11},
    "match-4": _MATCH | {"num_players": 4, "target_score": 8},
}
