"""From a "history" observation to its sequences in a strategy, by walking the tree as it tells."""

import numpy as np
from numpy.typing import NDArray

from onze.engine import history
from onze.engine.actions import NO_TARGET, NUM_ACTIONS, TABLE, WAIT, first_of, without_first
from onze.engine.chance import Hash, mix
from onze.engine.compiler.jit import compiled, kernel
from onze.engine.sight import HIDDEN, SeenDraw
from onze.engine.state import MAX_PLAYERS, NO_ACTION, NO_CARD, VALUES, Floats, Ints, Masks
from onze_agents.solver.histories import NO_STAGE, Histories, is_subgame, span
from onze_agents.solver.public_tree import PublicTree
from onze_agents.solver.steps import SEATS, draw_label, effects_label

NOWHERE = -1
_NODE, _STATE, _STAGE, _HISTORY = range(4)  # of a cursor

# By card, target and value. NO_TARGET counts from the end.
_ACTION_OF = np.full((VALUES + 1, MAX_PLAYERS + 1, VALUES + 1), NO_ACTION, np.int8)
_ACTION_OF[*np.transpose(TABLE[:WAIT])] = range(WAIT)


@compiled
def _card_at(row: Floats, start: int) -> int:
    card = NO_CARD
    for value in range(VALUES):
        card = value + 1 if row[start + value] else card
    return card


@compiled
def _read_draw(row: Floats, start: int, viewer: int, before_action: bool) -> SeenDraw:
    """With `before_action`, leave out a shuffle that the draw's action caused."""
    actor = int(row[start + history.SEAT + 1] != 0)
    target = NO_TARGET
    for seat in range(SEATS):
        target = seat ^ actor if row[start + history.TARGET + seat] else target
    played, value = _card_at(row, start + history.PLAYED), _card_at(row, start + history.VALUE)
    shuffled = row[start + history.SHUFFLED] != 0 and not (before_action and played != NO_CARD)
    redrawn = HIDDEN if actor else _card_at(row, start + history.REDRAWN)
    return SeenDraw(
        actor ^ viewer,
        row[start + history.FORCED] != 0,
        HIDDEN if actor else _card_at(row, start + history.CARD),
        shuffled,
        redrawn if shuffled else NO_CARD,
        int(_ACTION_OF[played, target, value]),
        row[start + history.BLOCKED] != 0,
        _card_at(row, start + history.EXPOSED),
        row[start + history.PUT_OUT] != 0,
        _card_at(row, start + history.ACTOR_CARD),
        _card_at(row, start + history.TARGET_CARD),
    )


@compiled
def _cross(
    tree: PublicTree, histories: Histories, viewer: int, row: int, label: Hash, cursor: Ints
) -> bool:
    """Follow the viewer's link that has this row and label, if there is one."""
    for offset, number in enumerate(span(tree.nodes[cursor[_NODE]].edges)):
        edge = tree.edges[number]
        for index in range(edge.links[viewer], edge.links[viewer + 1]):
            link = tree.links[np.uint64(index)]
            if link.label != label or link.row != row:
                continue
            cursor[_NODE], cursor[_STATE] = edge.child, link.state
            if is_subgame(tree.nodes[edge.child]):
                cursor[_STAGE], cursor[_HISTORY] = histories.subgames[edge.child, 0], 0
            elif cursor[_STAGE] != NO_STAGE:
                crossing = histories.crossings[histories.stages[cursor[_STAGE]].crossings + offset]
                cursor[_STAGE] = crossing.stage
                cursor[_HISTORY] += crossing.history
            return True
    return False


@compiled
def _follow_action(
    tree: PublicTree, histories: Histories, viewer: int, action: int, effects: Hash, cursor: Ints
) -> bool:
    node = tree.nodes[cursor[_NODE]]
    for row, index in enumerate(span(node.sequences)):
        sequence, is_own = tree.sequences[index], node.mover == viewer
        if sequence.actions >> action & 1 and (sequence.state == cursor[_STATE] or not is_own):
            label = mix(effects, first_of(sequence.actions))
            return _cross(tree, histories, viewer, row if is_own else cursor[_STATE], label, cursor)
    return False


@compiled
def _walk(
    tree: PublicTree, histories: Histories, row: Floats, four_when_held: bool, cursor: Ints
) -> bool:
    """Move the cursor to the viewer's decision, and return whether the tree has it."""
    viewer = int(row[history.FIRST_PLAYER] == 0)
    cursor[_NODE] = cursor[_STATE] = cursor[_HISTORY] = 0
    cursor[_STAGE] = histories.subgames[0, 0]
    label = mix(0, _card_at(row, history.DEALT))
    for start in range(history.HEADER_SIZE, len(row), history.DRAW_SIZE):
        label = draw_label(label, _read_draw(row, start, viewer, not four_when_held))
        draw, later = _read_draw(row, start, viewer, False), start + history.DRAW_SIZE
        is_latest = later == len(row) or not (
            row[later + history.SEAT] or row[later + history.SEAT + 1]
        )
        if draw.action == NO_ACTION and not is_latest:
            continue  # a discarded card that applied itself
        if not _cross(tree, histories, viewer, cursor[_STATE], label, cursor):
            return False
        if is_latest:
            return bool(draw.action == NO_ACTION and tree.nodes[cursor[_NODE]].mover == viewer)
        effects = effects_label(draw, four_when_held)
        if not _follow_action(tree, histories, viewer, draw.action, effects, cursor):
            return False
        label = mix(0, NO_CARD if four_when_held else draw.redrawn)
    return False


@kernel
def find_sequences(
    tree: PublicTree,
    histories: Histories,
    observations: NDArray[np.float32],
    rows: Ints,
    four_when_held: bool,
) -> tuple[Ints, Masks]:
    """For each of the rows and each action, its index in a strategy, or NOWHERE.

    Actions that do the same share an index. The second array marks the lowest of them.
    """
    indices = np.full((len(rows), NUM_ACTIONS), NOWHERE, np.int32)
    lowest = np.zeros((len(rows), NUM_ACTIONS), np.bool_)
    cursor = np.empty(4, np.int64)
    for place, row in enumerate(rows):
        if not _walk(tree, histories, observations[row], four_when_held, cursor):
            continue
        stage = histories.stages[cursor[_STAGE]]
        for offset, index in enumerate(span(tree.nodes[cursor[_NODE]].sequences)):
            if tree.sequences[index].state == cursor[_STATE]:
                actions = tree.sequences[index].actions
                lowest[place, first_of(actions)] = True
                while actions:
                    found = stage.strategy + offset * stage.histories + cursor[_HISTORY]
                    indices[place, first_of(actions)], actions = found, without_first(actions)
    return indices, lowest
