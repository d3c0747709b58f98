"""The value of a best response to a fixed policy, in one round.

With the other seats' policies fixed, the responder faces a POMDP. Its belief state is the set of
positions in its information set, each weighted by the counterfactual reach probability of chance
and the other seats. A best response takes, in each belief state, the action with the highest
expected value. So its value is found by expectimax: a maximum over the responder's actions, and a
mean over all that it may see next.

Two things make that feasible on the full deck:

- Transpositions. Positions that neither the rules nor the policy can tell apart are merged, and a
  belief state that several histories lead to is valued once.
- Pruning. A line whose reach probability is below a threshold may be left out. It is counted once
  as lost and once as won, so each value comes with a proven lower and upper bound.

If the responder follows the policy too, the same walk gives its expected return.

`walk` is the entry. `branching` has its compiled step, `belief_states` the states and the payoffs
at a round's end, `keys` says which positions are the same, and `policy_answers` asks the policy.
The solver, advice and exact returns use this package. `evaluation.exploitability` builds on it too:
it joins the rounds of a match, samples where a walk would take too long, and finds the leaks.
"""
