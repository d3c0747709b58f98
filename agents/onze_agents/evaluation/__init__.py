"""Matches, statistics and exploitability."""

COMPILED_PART = "the evaluation"
