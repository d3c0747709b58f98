"""The default algorithm. Read ppo.py first."""
