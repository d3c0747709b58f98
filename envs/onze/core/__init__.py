"""Options, one game, many games, records, policies and errors."""

COMPILED_PART = "the game engine"
