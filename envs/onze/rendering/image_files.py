"""Pictures as an animated GIF or a PNG."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import require
from onze.core.files import write_atomically


def write_gif(path: Path, frames: Iterable[NDArray[np.uint8]], seconds_each: float) -> None:
    image = require("PIL.Image", "render")
    # Of Pillow's methods this is the quick one that leaves white exactly white.
    method = image.Quantize.MAXCOVERAGE
    first, *others = (image.fromarray(frame).quantize(method=method) for frame in frames)
    content, duration = io.BytesIO(), round(1000 * seconds_each)
    first.save(content, "GIF", save_all=True, append_images=others, duration=duration, loop=0)
    write_atomically(path, content.getvalue())


def png_bytes(frame: NDArray[np.uint8]) -> bytes:
    content = io.BytesIO()
    require("PIL.Image", "render").fromarray(frame).save(content, "PNG", optimize=True)
    return content.getvalue()


def write_png(path: Path, frame: NDArray[np.uint8]) -> None:
    write_atomically(path, png_bytes(frame))
