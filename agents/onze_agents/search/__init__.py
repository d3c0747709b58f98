"""Searching over the games that a seat cannot tell apart."""
