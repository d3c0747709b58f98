"""Kernels' machine code on disk, under a digest of everything that it was built from.

numba's own cache notices edits only to a kernel's own file. The digest follows the objects that the
code really refers to, so it does not matter how or from where a helper or a constant was imported.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

_CHECKSUM_BYTES = 16
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # known by name alone


class KernelCache(caching.NullCache):
    """Stands in for numba's cache, in the same folder, with a file for each digest.

    A file starts with a checksum, so a damaged or half-written one is missed, and replaced.
    """

    def __init__(self, function: FunctionType, flags: dict[str, Any]) -> None:
        self._function = function
        self._flags = flags

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._format is None:
            return None
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(pickled):
            return None
        context.refresh()
        try:
            stored = pickle.loads(pickled)
        except (AttributeError, ImportError):  # an argument's class has been renamed or moved since
            return None
        return self._format.rebuild(context, stored)

    def save_overload(self, signature: Any, machine_code: Any) -> None:
        if self._format is None or not self._format.check_cachable(machine_code):
            return
        pickled = serialize.dumps(self._format.reduce(machine_code))
        path = self._path(signature, machine_code.codegen)
        with contextlib.suppress(OSError):  # a full disk only costs the next run its time
            self._format.locator.ensure_cache_path()
            path.write_bytes(_checksum(pickled) + pickled)

    @functools.cached_property
    def _format(self) -> Any:
        """How numba stores machine code, and where; None if no folder can be written."""
        try:
            return caching.CompileResultCacheImpl(self._function)
        except RuntimeError:
            return None

    def _path(self, signature: Any, generator: Any) -> Path:
        function = self._function
        tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        target = generator.magic_tuple()  # the system and the processor
        digest = code_digest(function, signature, self._flags, tools, target)
        name = function.__name__.strip("<>")
        return Path(self._format.locator.get_cache_path(), f"{name}-{digest}.nbc")


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_CHECKSUM_BYTES]


def code_digest(*roots: Any) -> str:
    """Digest functions with all that they refer to, and constants or numba types."""
    digest = hashlib.sha256()
    for part in _parts(roots, (), set()):
        digest.update(part.encode() + b"\0" if isinstance(part, str) else part)
    return digest.hexdigest()[:16]


def _parts(value: Any, names: Sequence[str], seen: set[Any]) -> Iterator[str | bytes]:
    """`names` are those in the code that refers to `value`, and so the attributes it may read."""
    if callable(value):
        value = inspect.unwrap(value)  # a kernel or an intrinsic stands for its Python function
    if isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"  # the stored code imports that module
        if value not in seen and not _is_library(value.__module__):
            seen.add(value)
            yield from _function_parts(value, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if (value, names) not in seen and not _is_library(value.__name__):
            seen.add((value, names))
            yield from _parts([vars(value).get(name) for name in names], names, seen)
    elif isinstance(value, np.ndarray):
        yield from (str(value.dtype), str(value.shape), value.tobytes())
    elif isinstance(value, numba.types.BaseTuple):  # numba tells named tuples apart by class only
        yield from _parts([getattr(value, name, ()) for name in ("fields", "types")], names, seen)
    elif isinstance(value, tuple | list):
        yield f"{len(value)} of {getattr(value, '_fields', '')}"
        for item in value:
            yield from _parts(item, names, seen)
    elif isinstance(value, frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, type):
        yield f"{value.__module__}.{value.__qualname__}{getattr(value, '_fields', '')}"
    else:
        yield repr(value)


def _function_parts(function: FunctionType, seen: set[Any]) -> Iterator[str | bytes]:
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    yield repr(vars(function).get("always_inline"))
    for code in _with_inner_code(function.__code__):
        yield from (code.co_code, " ".join(code.co_names + code.co_varnames))
        literals = [
            constant
            for constant in code.co_consts
            if not isinstance(constant, CodeType) and constant is not function.__doc__
        ]
        referred = [function.__globals__.get(name) for name in code.co_names]
        yield from _parts(
            [literals, referred, enclosed, function.__defaults__], code.co_names, seen
        )


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
