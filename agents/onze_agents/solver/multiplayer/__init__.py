"""A near-equilibrium of a round for three or four players.

Each part of the round is laid out as a graph (`graph`), on which predictive CFR+ runs (`cfr`). With
more than two players that promises nothing, so Onze's exact best response measures the strategy now
and then (`near_equilibrium`). It decides when to stop, and every figure comes from it.
"""
