"""A digest of everything that a kernel's machine code is built from.

numba notices edits only to a kernel's own file. This follows the objects that the code really
refers to, so it does not matter how or from where a helper or a constant was imported.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # known by name alone


def code_digest(*roots: Any) -> str:
    """Digest functions with all that they refer to, and constants or numba types."""
    digest = hashlib.sha256()
    for part in _parts(roots, (), set()):
        digest.update(part.encode() + b"\0" if isinstance(part, str) else part)
    return digest.hexdigest()[:16]


def functions_reached(function: FunctionType) -> set[FunctionType]:
    """The function, and all that it calls, however indirectly, outside the libraries."""
    seen: set[Any] = set()
    for _ in _parts(function, (), seen):
        pass
    return {value for value in seen if isinstance(value, FunctionType)}


def _parts(value: Any, names: Sequence[str], seen: set[Any]) -> Iterator[str | bytes]:
    """`names` are those in the code that refers to `value`, and so the attributes it may read."""
    if callable(value):
        value = inspect.unwrap(value)  # a kernel or an intrinsic stands for its Python function
    if isinstance(value, FunctionType):
        yield value.__qualname__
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
