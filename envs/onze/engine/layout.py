"""An observation is a row of named blocks."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Blocks: TypeAlias = dict[str, tuple[int, int]]  # name: (length, highest entry)


def lay_out(blocks: Blocks) -> dict[str, slice]:
    layout = {}
    start = 0
    for name, (length, _) in blocks.items():
        layout[name] = slice(start, start + length)
        start += length
    return layout


def upper_bounds(blocks: Blocks) -> NDArray[np.float32]:
    lengths, highest = zip(*blocks.values(), strict=True)
    return np.repeat(np.array(highest, np.float32), lengths)
