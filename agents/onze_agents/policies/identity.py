"""What makes two policies the same. Recipes, resumed runs, saved work and workers all ask here.

A policy's identity is a digest of all that it holds: its state, as pickle would see it, and the
user's code that it reaches, with the globals, closures, files and environment variables that this
code names. Onze and installed libraries count by their names and versions.

A mistake can go two ways. Telling two equal policies apart only costs time, and taking one for
another gives a wrong figure. So whatever cannot be looked into leaves the identity unknown.
"""

import copyreg
import dis
import functools
import hashlib
import importlib.machinery
import importlib.util
import inspect
import os
import pkgutil
import random
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.core.dispatcher import Dispatcher

from onze.core.policy import Policy

BOOKKEEPING_ADVICE = (
    "If the policy keeps a counter, a cache or a log that does not decide its play, list that "
    "attribute in its class's `bookkeeping`"
)
_ONZE = ("onze", "onze_agents")
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
# Code that uses one of these may get its answers from outside the process.
_OUTSIDE = {"aiohttp", "grpc", "http", "httpx", "requests", "socket", "subprocess", "urllib"}
# With one of these, it may reach code that it does not name.
_INDIRECT = {"__import__", "eval", "exec", "globals", "import_module"}
# These belong to the process, so `from random import choice` counts as `random.choice` does.
_PROCESS = os.environ, random.seed.__self__, np.random.rand.__self__  # type: ignore[attr-defined]
_CACHED_FUNCTION: type = type(functools.cache(len))
_PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes}


class Identity(NamedTuple):
    """Equal digests mean one policy. Digests from other `versions` of a library say nothing."""

    digest: str | None  # None if it cannot be known
    versions: dict[str, str]  # of Python, Onze and the libraries that the policy uses
    obstacle: str  # why it cannot be known
    has_users_code: bool
    definitions: Mapping[str, str]  # digests of the functions and constants that a worker imports

    def as_dict(self) -> dict[str, Any]:
        """The part that files hold."""
        return {"digest": self.digest, "versions": self.versions}

    def matches(self, stored: Any) -> bool | None:
        """Whether `as_dict` gave `stored` for this policy, or None if there is no telling."""
        try:
            versions, digest = dict(stored["versions"]), stored["digest"]
        except (KeyError, TypeError, ValueError):
            return None
        is_comparable = all(versions.get(name, own) == own for name, own in self.versions.items())
        return digest == self.digest if is_comparable and digest and self.digest else None


def identify(policy: Policy) -> Identity:
    """This never calls the policy. Its counters and caches count, unless they are `bookkeeping`."""
    reader = _Reader()
    digest = reader.digest(policy)
    digest += reader.named_in_code() + reader.named_outside()
    versions = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in sorted(reader.libraries | {"onze"}):
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    definitions = {name: _definition(name) for name in reader.unchanging_names()}
    return Identity(
        None if reader.obstacle else _hash([digest]).hex(),
        versions,
        reader.obstacle,
        reader.has_users_code,
        {name: found for name, found in definitions.items() if found},
    )


def changed_definition(definitions: Mapping[str, str]) -> str | None:
    """The first of an identity's `definitions` that is different in this process."""
    return next((name for name, digest in definitions.items() if _definition(name) != digest), None)


def _definition(name: str) -> str | None:
    """A digest of the function's own code or of the constant, and None for anything else."""
    try:
        value = inspect.unwrap(pkgutil.resolve_name(name))
    except Exception:  # such as the KeyError of a dict that is read by attributes
        return None
    if isinstance(value, FunctionType):
        return _Reader().digest(value.__code__).hex()
    return _Reader().digest(value).hex() if type(value) in _PLAIN else None


class _Reader:
    """Digests a value from the digests of its parts, so it does not matter which are shared."""

    def __init__(self) -> None:
        self.obstacle, self.has_users_code = "", False
        self.libraries: set[str] = set()
        # By id. Each value is kept, so that no other gets its id.
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._policy_packages: set[str] = set()
        self._classes_of_objects: set[type] = set()
        # Of the user's code:
        self._classes: list[type] = []
        self._modules: dict[str, ModuleType] = {}  # that it holds or imports
        self._folders = {Path()}  # in which a file's name may be meant
        self._words: set[str] = set()  # the names of globals and attributes
        self._texts: set[str] = set()
        self._read: set[tuple[str, str]] = set()  # definitions, by module and qualified name
        self._assigned: set[str] = set()

    def digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            if type(value) is str:
                self._texts.add(value)
            return _hash([value]) if type(value) is bytes else f"{value!a};".encode()
        if id(value) not in self._known:
            self._known[id(value)] = value, b"cycle %d" % len(self._known)
            try:
                self._known[id(value)] = value, _hash(map(self.digest, self._parts(value)))
            except Exception:  # a user's object may raise anything when it is pickled
                self._give_up(f"it holds a {type(value).__name__}, which Onze cannot look into")
        return self._known[id(value)][1]

    def _give_up(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return kind, *value
        if kind in (dict, MappingProxyType):
            return kind, *value.keys(), *value.values()
        if kind in (set, frozenset):  # their order changes from process to process
            return kind, *sorted(map(self.digest, value))
        if kind is CodeType:
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames
            return value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, shape
        if isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                self._modules[value.__name__] = value
            return ModuleType, value.__name__
        if callable(value) and inspect.getattr_static(value, "observation", None) is not None:
            self._policy_packages.add(value.__module__.partition(".")[0])  # even if it is installed
        if kind is FunctionType:
            return self._function_parts(value)
        if isinstance(value, type):
            return self._class_parts(value)
        self._classes_of_objects.update(kind.__mro__)
        return kind, *self._object_parts(value)

    def _object_parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
            return value.__func__, getattr(value, "__self__", None)
        if type(value) is _CACHED_FUNCTION or isinstance(value, Dispatcher):
            return [vars(value)["__wrapped__"]]
        if isinstance(value, PurePath):
            return [str(value)]
        if any(value is shared for shared in _PROCESS):  # see `named_outside` for the variables
            return []
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            content = value.detach().cpu().reshape(-1).contiguous().view(torch.uint8)
            return str(value.dtype), tuple(value.shape), content.numpy().tobytes()
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # a global's name
            module = getattr(value, "__module__", None) or "builtins"
            if self._is_users(module):
                raise TypeError(value)
            return module, reduced
        build, arguments, state, items, entries = (*reduced, None, None, None)[:5]
        books = _names(getattr(type(value), "bookkeeping", ()))
        attributes = object.__getstate__(value) if hasattr(type(value), "bookkeeping") else None
        if isinstance(attributes, dict):  # an object without attributes has the state None
            state = {name: held for name, held in attributes.items() if name not in books} or None
        return build, arguments, state, list(items or ()), list(entries or ())

    def _class_parts(self, kind: type) -> Iterator[Any]:
        yield f"{kind.__module__}:{kind.__qualname__}"
        if not self._is_users(kind.__module__):
            return
        self.has_users_code = True
        self._classes.append(kind)
        yield kind.__bases__
        left_out = "__init__", *_names(vars(kind).get("bookkeeping", ()))  # see `_named_so_far`
        for name, member in list(vars(kind).items()):
            is_pythons_note = name.startswith(("__", "_abc_")) and not callable(member)
            if name == "__call__" or not (is_pythons_note or name in left_out):
                self._read.add((kind.__module__, f"{kind.__qualname__}.{name}"))
                yield from (name, member)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        module = function.__globals__.get("__name__", "__main__")
        yield f"{module}:{function.__qualname__}"
        yield [cell.cell_contents for cell in function.__closure__ or ()]
        if not self._is_users(module):
            return
        self.has_users_code = True
        self._read.add((module, function.__qualname__))
        self._folders.add(Path(function.__code__.co_filename).parent)
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield vars(function)
        imported = None  # the user's module that the latest import names
        for operation, name in _named_in(function.__code__):
            self._words.add(name)
            if name in _INDIRECT and (operation == "LOAD_GLOBAL" or name == "import_module"):
                self._give_up(f"it uses {name}, so it may reach code that it does not name")
            is_global = operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__
            if is_global and name != "__file__":  # which only leads to its folder
                self._read.add((module, name))
                yield function.__globals__[name]
            elif operation == "IMPORT_NAME":
                imported = importlib.import_module(name) if self._is_users(name) else None
                yield imported
            elif operation == "IMPORT_FROM" and imported:
                __import__(imported.__name__, fromlist=[name])  # it may be a module too
            elif operation in ("STORE_GLOBAL", "STORE_ATTR"):
                self._assigned.add(name)

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in _OUTSIDE:
            self._give_up(f"it uses {package}, so its answers may come from elsewhere")
        if package in _ONZE or package in sys.stdlib_module_names or package.startswith("_cython_"):
            return False  # the last holds the type of NumPy's compiled functions
        if package not in self._policy_packages and _is_installed(package):
            self.libraries.add(package)
            return False
        if isinstance(_loader_of(module), importlib.machinery.ExtensionFileLoader):
            self._give_up(f"it uses {module}, whose code is compiled")
        return True

    def named_in_code(self) -> bytes:
        """What counts only if its name comes up. Each of these may name more."""
        found: dict[tuple[str, str], bytes] = {}
        while new := {key: value for key, value in self._named_so_far() if key not in found}:
            found |= {key: self.digest(new[key]) for key in sorted(new)}
        self._read.update(found)
        return _hash(found.values())

    def _named_so_far(self) -> Iterator[tuple[tuple[str, str], Any]]:
        for module, held in self._modules.items():
            for name, value in vars(held).items():
                if name in self._words or name in self._texts:
                    yield (module, name), value
        # What `__init__` did is in an object's state, but play may make more, as a search's nodes.
        for kind in self._classes:
            if kind.__name__ in self._words or kind not in self._classes_of_objects:
                methods = [vars(base).get("__init__") for base in kind.__mro__]
                yield (kind.__module__, f"{kind.__qualname__}.__init__"), methods

    def named_outside(self) -> bytes:
        """The environment variables and the files whose names the user's code has at hand."""
        texts = sorted(filter(str.isprintable, self._texts)) if self.has_users_code else []
        found = [ascii((text, os.environ[text])).encode() for text in texts if text in os.environ]
        paths = [text for text in texts if text.strip("./")]
        folders = self._folders | {Path(text) for text in paths if os.path.isdir(text)}  # noqa: PTH112
        for text in paths:
            # Unlike pathlib's, these functions take any text, however long.
            files = filter(os.path.isfile, (os.path.join(folder, text) for folder in folders))  # noqa: PTH118
            found += sorted({_file_digest(file) for file in files})
        return _hash(found)

    def unchanging_names(self) -> list[str]:
        """Those that a worker imports, and that the code itself leaves alone."""
        return [
            f"{module}:{name}"
            for module, name in sorted(self._read)
            if name.rpartition(".")[2] not in self._assigned and _is_imported_as_written(module)
        ]


def _names(bookkeeping: Iterable[str]) -> Iterable[str]:
    """`("cache")` lacks its comma, and must not leave out an attribute that is called `c`."""
    return [bookkeeping] if isinstance(bookkeeping, str) else bookkeeping


def _named_in(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each instruction that names a global, an attribute or a module, and that name."""
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _named_in(instruction.argval)


def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec(package)
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any(place.startswith(_INSTALLED) for place in places)


def _is_imported_as_written(module: str) -> bool:
    """Not so a script, whose definitions travel with the policy, nor a module that is rewritten."""
    return module != "__main__" and type(_loader_of(module)) is importlib.machinery.SourceFileLoader


def _loader_of(module: str) -> object:
    return getattr(sys.modules.get(module), "__loader__", None)


def _file_digest(file: str) -> bytes:
    try:
        with Path(file).open("rb") as content:
            return hashlib.file_digest(content, "sha256").digest()
    except OSError:  # then the policy cannot read it either
        return b""


def _hash(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.digest()
