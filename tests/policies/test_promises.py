"""What a policy promises about itself holds for its own class alone."""

import numpy as np
import pytest

import onze_agents
from exploitability_helpers import Recalling, round_of
from onze.core.policy import Deterministic, promises
from onze.engine import history
from onze.engine.actions import CARD_OF
from onze_agents.solver.perfect import PerfectPolicy

GAME = round_of(1, 2, 3, 5, 7, 9, 11)


def with_the_dealt_card(answers, observations, masks):
    dealt = observations[:, history.DEALT : history.DEALT + 11].argmax(axis=1) + 1
    moves = masks & (dealt[:, None] == CARD_OF)
    return np.where(moves.any(axis=1)[:, None], np.eye(63)[moves.argmax(axis=1)], answers)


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
def test_a_subclass_that_heeds_the_order_of_its_cards_gets_its_own_figure():
    policy = Subclass(**GAME)
    figure = onze_agents.exploitability(policy, "exact").value
    assert figure == pytest.approx(onze_agents.exploitability(Recalling(policy), "exact").value)
