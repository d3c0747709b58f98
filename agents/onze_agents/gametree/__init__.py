"""The tree of a round, which the solver and the best response share."""
