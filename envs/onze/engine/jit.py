"""The decorators for compiled code, and a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (onze[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SOURCE_TAG = "_from_source_"


def compiled(function: Function) -> Function:
    """Mark a helper of compiled code. It cannot allocate, and so counts no references."""
    register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function)
    return function


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    return _dispatcher(function)


def in_place_kernel(function: Function) -> Function:
    """A kernel that cannot allocate, and so saves two atomic operations on each row it takes."""
    return _dispatcher(function, _nrt=False)


def _dispatcher(function: Function, **flags: Any) -> Function:
    # numba watches only the function's own file, but it names cache files after the function.
    function.__qualname__ += _SOURCE_TAG + _source_digest(function.__module__)
    dispatcher = numba.njit(error_model="numpy", nogil=True, **flags)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@functools.cache
def _source_digest(module: str) -> str:
    """Digest a module's source with that of every Onze module it imports, however indirectly."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file is None or name in sources:
            continue
        is_package = file.endswith("__init__.py")  # these hold no compiled code
        sources[name] = "" if is_package else Path(file).read_text(encoding="utf-8")
        for parent, names in _IMPORT.findall(sources[name]):
            waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()[:12]


class _CompileNotice(event.Listener):
    """Explains the pause, once a process."""

    shown = False

    def on_start(self, compilation: Any) -> None:
        name = compilation.data["dispatcher"].py_func.__qualname__
        if _SOURCE_TAG in name and not self.shown:
            self.shown = True
            print("onze: compiling for this machine; later runs reuse the result", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
