"""Saved games: their files, replaying them, and data sets made from them."""
