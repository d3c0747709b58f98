"""The decorators for compiled code, and what happens while a kernel is compiled."""

import contextlib
import gc
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from tqdm import tqdm

from onze.engine.compiler.cache import KernelCache
from onze.engine.compiler.inlining import HELPER_FLAGS, register_helper
from onze.engine.signals import uninterrupted

Function = TypeVar("Function", bound=Callable[..., Any])

QUIET_VARIABLE = "ONZE_QUIET_COMPILING"
_NOTICE = "onze: compiling for this machine, so this run will pause; later runs reuse the result"
_PASS = "numba:run_pass"
_KERNEL_FLAGS = {"no_cfunc_wrapper": True, "error_model": "numpy", "nogil": True}

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("Onze's engine runs only when numba compiles it; unset NUMBA_DISABLE_JIT")


def compiled(function: Function) -> Function:
    """Mark a helper of compiled code. It cannot allocate, and so counts no references."""
    register_helper(function, always_inline=True)
    return function


def compiled_apart(function: Function) -> Function:
    """A long helper that is called from several places, and would be slow to compile in each."""
    register_helper(function, always_inline=False)
    return function


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk.

    numba tells machine code apart by `__qualname__`, so a closure must give each its own.
    """
    return _dispatcher(function, _KERNEL_FLAGS)


def in_place_kernel(function: Function) -> Function:
    """A kernel that cannot allocate, and so saves two atomic operations on each row it takes."""
    return _dispatcher(function, _KERNEL_FLAGS | {"_nrt": False})


def _dispatcher(function: Function, flags: dict[str, Any]) -> Function:
    dispatcher: Any = numba.njit(**flags)(function)
    dispatcher._cache = KernelCache(cast(FunctionType, function), HELPER_FLAGS | flags)
    dispatcher.compile = _stopping_between_passes()(dispatcher.compile)
    return cast(Function, dispatcher)


@contextlib.contextmanager
def _stopping_between_passes() -> Iterator[None]:
    """A KeyboardInterrupt in one of LLVM's callbacks would be lost, and leave broken code."""
    with uninterrupted() as let_through, event.install_listener(_PASS, _Before(let_through)):
        yield


class _Before(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_start(self, _event: Any) -> None:
        self._action()

    def on_end(self, _event: Any) -> None:
        pass


class _Compilations(event.Listener):
    """Hears of all that numba compiles, and minds only Onze's kernels."""

    def __init__(self) -> None:
        self._is_first = True
        self._outermost: Any = None
        self._was_collecting = False

    def on_start(self, compilation: Any) -> None:
        is_kernel = isinstance(compilation.data["dispatcher"]._cache, KernelCache)
        if not is_kernel or self._outermost is not None:
            return
        if self._is_first:
            self._is_first = False
            _announce()
        # The compiler makes millions of objects, and searching them for garbage takes seconds.
        self._outermost, self._was_collecting = compilation.data, gc.isenabled()
        gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self._outermost:
            self._outermost = None
            if self._was_collecting:
                gc.enable()


def _announce() -> None:
    is_worker = multiprocessing.parent_process() is not None
    if not is_worker and not os.environ.get(QUIET_VARIABLE) and sys.stderr is not None:
        tqdm.write(_NOTICE, file=sys.stderr)  # above any progress bar


event.register("numba:compile", _Compilations())
