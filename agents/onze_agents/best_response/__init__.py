"""The parts and the rounds of a game, and the walk that finds a best response in one."""
