"""Language models as players: the prompt, the reader of replies, and `TextPolicy`."""
