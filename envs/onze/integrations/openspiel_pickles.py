"""OpenSpiel serialises a state as a pickle, and the oldest ones name modules that have moved."""

import sys
from types import ModuleType

_FORMER_CLASSES = {"onze.game": "Game", "onze.options": "Options"}


class _Unused:
    """Takes a pickle's attributes. `OnzeState` replays its history instead of reading them."""

    def __init__(self, *_: object, **__: object) -> None:  # unpickling does not call this
        raise TypeError("this name only lets old OpenSpiel states load; use onze.Game")


def provide_former_modules() -> None:
    for name, class_name in _FORMER_CLASSES.items():
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).setdefault(class_name, _Unused)
