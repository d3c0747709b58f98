"""Findings as terminal tables, CSV, charts and a page."""
