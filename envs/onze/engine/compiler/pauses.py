"""Says what a pause to compile is for, and about how long it will take.

A module or package that has kernels names them for users in `COMPILED_PART`, such as "the solver".
"""

import dis
import gc
import sys
import timeit
from types import FunctionType
from typing import Any

from numba.core import event
from tqdm import tqdm

from onze.engine.compiler.code_digest import functions_reached

NOTICEABLE_SECONDS = 1.0  # nothing is said about a shorter pause

# The cost of compiling, in the steps that `_seconds_a_step` times.
_STEPS_TO_TRANSLATE = 9_500  # each instruction of Python, once a process
_STEPS_TO_TAKE_IN = 1_300  # each instruction, in every kernel that reaches it
_STEPS_TO_OPTIMISE = 15_000  # each instruction of a kernel, in it and in every kernel that calls it


class Pauses(event.Listener):
    """Hears of all that numba compiles, and minds only `kernels`."""

    def __init__(self) -> None:
        self.kernels: set[FunctionType] = set()
        self._translated: set[FunctionType] = set()
        self._outermost: Any = None
        self._was_collecting = False

    def on_start(self, compilation: Any) -> None:
        kernel = compilation.data["dispatcher"].py_func
        if kernel in self.kernels and self._outermost is None:
            self._explain(kernel)
            # The compiler makes millions of objects, and searching them for garbage takes seconds.
            self._outermost, self._was_collecting = compilation.data, gc.isenabled()
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self._outermost:
            self._outermost = None
            if self._was_collecting:
                gc.enable()

    def _explain(self, kernel: FunctionType) -> None:
        seconds = self._steps(kernel) * _seconds_a_step()
        if seconds >= NOTICEABLE_SECONDS and sys.stderr is not None:
            tqdm.write(  # above any progress bar
                f"onze: compiling {compiled_part(kernel)} ({kernel.__name__.lstrip('_')}) "
                f"for about {seconds:.0f} s; later runs reuse the result",
                file=sys.stderr,
            )

    def _steps(self, kernel: FunctionType) -> int:
        reached = functions_reached(kernel)
        new = reached - self._translated | {kernel}
        self._translated |= reached
        nested = [functions_reached(each) & self.kernels for each in new & self.kernels]
        return (
            _STEPS_TO_TRANSLATE * _instructions(new)
            + _STEPS_TO_TAKE_IN * _instructions(reached)
            + _STEPS_TO_OPTIMISE * sum(map(_instructions, nested))
        )


def compiled_part(kernel: FunctionType) -> str:
    """The `COMPILED_PART` of the kernel's module, or of the nearest package that has one."""
    name = kernel.__module__
    while name:
        if part := getattr(sys.modules.get(name), "COMPILED_PART", None):
            return str(part)
        name = name.rpartition(".")[0]
    return kernel.__module__


def _instructions(functions: set[FunctionType]) -> int:
    return sum(1 for function in functions for _ in dis.get_instructions(function))


def _seconds_a_step() -> float:
    """This machine's speed at Python, in which most of the compiler is written."""
    steps = 500  # few, so that some run is not interrupted
    return min(timeit.repeat("isinstance({0: ()}.get(0), str)", number=steps, repeat=30)) / steps
