"""The benchmark: runs as curves of exact exploitability, and the reference curves."""
