"""Saved games: their files, and data sets made from them."""
