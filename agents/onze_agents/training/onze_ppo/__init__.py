"""The default algorithm: PPO in which every seat learns, and each decision compares its actions."""
