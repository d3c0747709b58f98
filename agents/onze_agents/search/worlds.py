"""The names that have moved to `onze.core.worlds`, until their last importer follows."""

from onze.core.worlds import Worlds, first_player, possible_worlds

__all__ = ["Worlds", "first_player", "possible_worlds"]
