"""When a seat may forget the order in which it drew its own cards.

Holding 3 and drawing 5 leaves the same hand as holding 5 and drawing 3. Given all else that the
seat has seen, the order changes neither the rules nor the odds of any hidden card, so best play
loses nothing by forgetting it. Saved tables are keyed without it, so this must never change.
"""

from onze.engine.actions import ENGLAND
from onze.engine.compiler.jit import compiled


@compiled
def order_matters(card: int, englands: int) -> bool:
    """With several Englands, whether one came before or after a shuffle does change the odds."""
    return card == ENGLAND and englands > 1
