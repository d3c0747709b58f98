"""Matches, statistics and exploitability."""
