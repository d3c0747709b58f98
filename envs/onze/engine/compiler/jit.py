"""The decorators for compiled code, and a disk cache that cannot go stale."""

import contextlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

from onze.engine.compiler.code_digest import code_digest
from onze.engine.compiler.inlining import HELPER_FLAGS, register_helper
from onze.engine.compiler.pauses import Pauses

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_FLAGS = {"no_cfunc_wrapper": True, "error_model": "numpy", "nogil": True}

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("Onze's engine runs only when numba compiles it; unset NUMBA_DISABLE_JIT")

PAUSES = Pauses()
event.register("numba:compile", PAUSES)


def compiled(function: Function) -> Function:
    """Mark a helper of compiled code. It cannot allocate, and so counts no references."""
    register_helper(function, always_inline=True)
    return function


def compiled_apart(function: Function) -> Function:
    """A long helper that is called from several places, and would be slow to compile in each."""
    register_helper(function, always_inline=False)
    return function


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    return _dispatcher(function, _KERNEL_FLAGS)


def in_place_kernel(function: Function) -> Function:
    """A kernel that cannot allocate, and so saves two atomic operations on each row it takes."""
    return _dispatcher(function, _KERNEL_FLAGS | {"_nrt": False})


def _dispatcher(function: Function, flags: dict[str, Any]) -> Function:
    dispatcher: Any = numba.njit(**flags)(function)
    dispatcher._cache = _KernelCache(cast(FunctionType, function), flags)
    PAUSES.kernels.add(cast(FunctionType, function))
    return cast(Function, dispatcher)


class _KernelCache(caching.NullCache):
    """numba's own cache, in files that are named after a digest of the code and the signature.

    The cache only saves time, so any fault in it, such as a cut-off file or a folder that cannot
    be written, counts as a miss.
    """

    def __init__(self, function: FunctionType, flags: dict[str, Any]) -> None:
        self._function = function
        self._flags = flags

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            return self._files(signature).load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, machine_code: Any) -> None:
        with contextlib.suppress(Exception):
            files = self._files(signature)
            try:
                files.save_overload(signature, machine_code)
            except Exception:  # a damaged index cannot be added to
                files.flush()
                files.save_overload(signature, machine_code)

    def _files(self, signature: Any) -> caching.FunctionCache:
        digest = code_digest(self._function, signature, self._flags, HELPER_FLAGS)
        renamed = FunctionType(self._function.__code__, {}, closure=self._function.__closure__)
        renamed.__qualname__ = f"{self._function.__name__}_from_code_{digest}"
        return caching.FunctionCache(renamed)
