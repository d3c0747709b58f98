"""What a policy promises about itself holds for its own class alone."""

import numpy as np
import pytest

import onze_agents
from exploitability_helpers import round_of
from onze.core.policy import Deterministic, promises
from onze.engine import history
from onze.engine.actions import CARD_OF
from onze_agents.solver.perfect import PerfectPolicy

GAME = round_of(1, 2, 3, 5, 7, 9, 11)


def with_the_dealt_card(answers, observations, masks):
    dealt = observations[:, history.DEALT : history.DEALT + 11].argmax(axis=1) + 1
    moves = masks & (dealt[:, None] == CARD_OF)
    counts = moves.sum(axis=1, keepdims=True)
    return np.where(counts, moves / np.maximum(counts, 1), answers)


class Subclass(PerfectPolicy):
    def __call__(self, observations, masks):
        return with_the_dealt_card(super().__call__(observations, masks), observations, masks)


class Forwarding:
    def __init__(self, **options):
        self.inner = PerfectPolicy(**options)

    def __getattr__(self, name):
        return getattr(vars(self).get("inner"), name)

    def __call__(self, observations, masks):
        return with_the_dealt_card(self.inner(observations, masks), observations, masks)


@pytest.mark.parametrize("promise", ["rows_are_independent", "ignores_draw_order"])
def test_a_promise_is_neither_inherited_nor_forwarded(promise):
    assert promises(PerfectPolicy(**GAME), promise)
    assert promises(Deterministic(PerfectPolicy(**GAME)), promise)
    assert not promises(Subclass(**GAME), promise)
    assert not promises(Forwarding(**GAME), promise)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Subclass, Forwarding])
def test_a_policy_that_heeds_the_order_of_its_cards_gets_its_own_figure(kind):
    """With the promise of `perfect`, it would get 0.423583."""
    figure = onze_agents.exploitability(kind(**GAME), "exact").value
    assert figure == pytest.approx(0.354734, abs=1e-6)
