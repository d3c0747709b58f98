"""Options, one game, many games, records, policies and errors."""
