"""Policies in files and folders. A file is known by its content, whatever its name."""

import copy
import re
import tempfile
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, cast

import numpy as np

from onze.core.errors import MissingExtraError, OnzeError
from onze.core.files import check_size, write_atomically
from onze.core.options import Options
from onze.core.policy import ENTRY_POINT_GROUP, Deterministic, Policy, unwrapped
from onze.core.torch_modules import ModulePolicy
from onze.core.user_input import one_of
from onze.integrations.sb3_policy import ModelPolicy
from onze_agents.loading.onnx_export import save
from onze_agents.loading.onnx_policy import OnnxPolicy, onnx_policy_in, read_onnx
from onze_agents.loading.sb3_zip import CALLBACK_ZIP, TORCH_FILE_ADVICE, read_sb3_zip
from onze_agents.loading.specs import (
    Parameters,
    Spec,
    call_factory,
    find_in_code,
    imported,
    path_of,
    split_spec,
)
from onze_agents.policies.identity import identify
from onze_agents.policies.samples import fingerprint
from onze_agents.storage import cache
from onze_agents.storage.checkpoint import MAX_BYTES, Checkpoint, read_checkpoint, write_checkpoint
from onze_agents.storage.run_folder import RunFolder

# The class that plays each kind, by name. Solutions and populations lie in the layers above; like
# the name "perfect", they are imported only when a user asks for one.
_CHECKPOINT_KINDS = {
    "network": ("onze_agents.policies.network", "NetworkPolicy"),
    "normalised_network": ("onze_agents.loading.sb3_zip", "NormalisedNetwork"),
    "table": ("onze_agents.policies.table", "TablePolicy"),
    "solution": ("onze_agents.solver.solution", "Solution"),
    "near_equilibrium": ("onze_agents.solver.multiplayer.near_equilibrium", "NearEquilibrium"),
    "mixture": ("onze_agents.populations.mixture", "Mixture"),
    "by_seat": ("onze_agents.populations.by_seat", "BySeat"),
}

_FINGERPRINT_DECISIONS = 256

# How each format begins. The first that fits is taken.
_SIGNATURES = {
    "checkpoint": re.compile(rb".{4}\0{4}\{", re.DOTALL),  # a header's length, then JSON
    "zip": re.compile(rb"PK"),
    "onnx": re.compile(rb"\x08"),  # protobuf's tag for the model's first field
    "pickle": re.compile(rb"\x80[\x02-\x05]"),
}


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """The checkpoints of a run, or the zips of SB3's CheckpointCallback, by steps, oldest first.

    Any other path has none.
    """
    run = RunFolder(folder)
    if run.exists():
        return run.checkpoints()
    zips = {
        path: match
        for path in folder.glob("[!.]*.zip")
        if (match := CALLBACK_ZIP.fullmatch(path.name))
    }
    prefixes = sorted({match["prefix"] for match in zips.values()})
    if len(prefixes) > 1:
        raise OnzeError(
            f"{folder} holds the checkpoints of several models ({', '.join(prefixes):.200}); "
            "give one file, or keep each model in a folder of its own"
        )
    return dict(sorted((int(match["steps"]), path) for path, match in zips.items()))


def stored_file(spec: Spec) -> Path | None:
    """The one file that `load` reads for this spec; None for a name or an object."""
    path = path_of(spec)
    return None if path is None else _file_at(path)


def write_copy(policy: Policy, source: Path, target: Path) -> None:
    """Write a policy that was read from `source` as one file, which needs nothing beside it.

    The copy holds the game, the normaliser, all weights and the meaning of the outputs. It leaves
    out only ?transfer= and ?deterministic=.
    """
    inner: Any = unwrapped(policy)
    match _format(source):
        case "zip":
            write_checkpoint(target, inner.to_checkpoint())
        case "onnx":
            write_atomically(target, inner.to_bytes())
        case _:
            write_atomically(target, source.read_bytes())


def _file_at(path: Path) -> Path:
    if not path.is_dir():
        return path
    if RunFolder(path).exists():
        return RunFolder(path).last_checkpoint()
    if checkpoints := checkpoints_in(path):
        return checkpoints[max(checkpoints)]
    raise OnzeError(
        f"{path} is not a run folder: it has no run.json, and no zips of a CheckpointCallback; "
        "give the policy's own file"
    )


def read_stored(path: Path, parameters: Parameters, stated: Mapping[str, Any]) -> Policy:
    """The policy in a file or folder. `stated` tells the game of one that does not say its own."""
    path = _file_at(path)
    transfer = parameters.take_switch("transfer")
    file_format = _format(path)
    policy: Any
    if file_format == "onnx":
        observation, output = parameters.take("observation"), parameters.take("output")
        parameters.refuse_the_rest("observation", "output", "transfer")
        options = _options_of_run_around(path) or stated
        game = Options.parse(options) if options or transfer else None
        policy = read_onnx(path, game, observation, output)
    elif file_format == "zip":
        statistics = parameters.take("statistics")
        parameters.refuse_the_rest("statistics", "transfer")
        policy = read_sb3_zip(path, statistics, stated, transfer)
    else:
        parameters.refuse_the_rest("transfer")
        policy = checkpoint_policy(path)
    if transfer:
        if policy.observation != "features":
            raise OnzeError(
                f"{parameters.spec!r}: only a network that reads 'features' can play another game"
            )
        policy.trained_on, policy.options = policy.options, {}
    return cast(Policy, policy)


def _format(path: Path) -> str:
    check_size(path, "checkpoint", MAX_BYTES)
    with path.open("rb") as file:
        start = file.read(32)
    found = next((name for name, signature in _SIGNATURES.items() if signature.match(start)), None)
    if found == "pickle":
        raise OnzeError(f"cannot use {path}: {TORCH_FILE_ADVICE}")
    if found is None and path.suffix == ".py":
        raise OnzeError(f"{path} is a module; name the policy in it, as in {path.stem}:NAME")
    if found is None:
        raise OnzeError(
            f"{path} is cut off or damaged, or is not a safetensors file, an ONNX file or a zip"
        )
    return found


def _options_of_run_around(path: Path) -> dict[str, Any]:
    run = RunFolder(path.absolute().parent.parent)
    if run.exists() and path.absolute().parent == run.checkpoint_folder:
        return dict(run.description()["options"])
    return {}


def checkpoint_policy(path: Path) -> Any:
    checkpoint = read_checkpoint(path)
    if checkpoint.header.get("kind") == "resume":
        raise OnzeError(f"{path} only serves to resume a run; give its folder, {path.parent}")
    try:
        return policy_in(checkpoint)
    except KeyError as error:
        raise OnzeError(f"checkpoint {path} is malformed: it has no {error}") from None
    except MissingExtraError:
        raise
    except (OnzeError, RecursionError) as error:
        raise OnzeError(f"checkpoint {path} is malformed: {error}") from None


def policy_in(checkpoint: Checkpoint) -> Any:
    """The opposite of `as_checkpoint`. Raises KeyError for a part that is missing."""
    header, tensors = checkpoint
    kind = one_of(header["kind"], "its kind", (*_CHECKPOINT_KINDS, "named", "onnx"))
    if not isinstance(header["options"], dict):
        raise OnzeError("its options must be a JSON object")
    if kind == "named":
        head, parameters = split_spec(str(header["name"]))
        name = one_of(head, "its name", tuple(_own_names().values()))
        game = Options.read(header["options"])
        policy = call_factory(find_in_code(name), parameters, game)
        policy.options = game.as_dict()  # a script plays any game, but a file is for one
    elif kind == "onnx":
        policy = onnx_policy_in(tensors["file"].tobytes())
    else:
        policy = imported(*_CHECKPOINT_KINDS[kind]).from_checkpoint(checkpoint)
    return Deterministic(policy) if header.get("deterministic") is True else policy


def as_checkpoint(policy: Policy, game: Options) -> Checkpoint:
    """A policy as data, for this game. Raises OnzeError for one that only its code describes."""
    inner: Any = unwrapped(policy)
    own_class = type(inner).__module__, type(inner).__qualname__  # a subclass may play otherwise
    notes = {"options": game.as_dict(), "observation": policy.observation}
    if inner is not policy:
        notes["deterministic"] = True
    if own_class in _CHECKPOINT_KINDS.values():
        header, tensors = inner.to_checkpoint()
    elif name := _own_names().get(":".join(own_class)):
        header, tensors = {"kind": "named", "name": name + getattr(inner, "parameters", "")}, {}
    else:
        content = as_onnx(inner, game)
        header, tensors = {"kind": "onnx"}, {"file": np.frombuffer(content, np.uint8)}
    return Checkpoint(header | notes, tensors)


def as_onnx(policy: Policy, game: Options) -> bytes:
    """The content of an ONNX file that plays this game as the policy does."""
    if type(policy) is OnnxPolicy:
        policy = copy.copy(policy)
        policy.options = game.as_dict()  # it may have been transferred from another
        return policy.to_bytes()
    if type(policy) not in (ModelPolicy, ModulePolicy):
        raise OnzeError(
            f"{getattr(policy, '__name__', type(policy).__name__)} cannot be stored, because a "
            "checkpoint holds no code; it takes Onze's named policies, policies from files, and "
            "the networks that `onze_agents.save` takes"
        )
    # An export takes seconds, and a growing population brings its old members again and again.
    # An identity knows an installed package only by its version, so a sample of moves counts too.
    identity, play = identify(policy), fingerprint(policy, game, _FINGERPRINT_DECISIONS)
    name = cache.entry_name("export", identity.as_dict(), game.as_dict(), play)
    if identity.digest and (entry := cache.read_entry(name)):
        return entry.tensors["file"].tobytes()
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "network.onnx")
        save(policy, file, **game.as_dict())
        content = file.read_bytes()
    if identity.digest:
        cache.write_entry(name, Checkpoint({}, {"file": np.frombuffer(content, np.uint8)}))
    return content


def _own_names() -> dict[str, str]:
    """By "module:class". A file may name no other package's policy, as that would run its code."""
    entries = entry_points(group=ENTRY_POINT_GROUP)
    return {entry.value: entry.name for entry in entries if entry.module.startswith("onze_agents.")}
