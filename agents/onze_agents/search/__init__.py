"""Searching over the games that a seat cannot tell apart."""

COMPILED_PART = "the search of ismcts"
