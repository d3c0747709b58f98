"""Options, one game and its record, many games, policies and errors."""
