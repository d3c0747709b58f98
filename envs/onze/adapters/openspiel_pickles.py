"""OpenSpiel serialises a state as a pickle, and the oldest ones name modules that have moved."""

import sys
from types import ModuleType

_FORMER_CLASSES = {"onze.game": "Game", "onze.options": "Options"}


class _Unused:
    """Takes a pickle's attributes. `OnzeState` replays its history instead of reading them."""


def provide_former_modules() -> None:
    for name, class_name in _FORMER_CLASSES.items():
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).setdefault(class_name, _Unused)
