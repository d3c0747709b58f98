"""A game with a person, advice and reviews."""
