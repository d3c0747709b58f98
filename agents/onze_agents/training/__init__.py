"""Self-play on sb3-contrib's MaskablePPO. Only `settings` can be imported without torch."""
