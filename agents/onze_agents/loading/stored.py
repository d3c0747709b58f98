"""Policies in files and folders. A file is known by its content, whatever its name."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from onze.core.errors import OnzeError
from onze.core.files import check_size, write_atomically
from onze.core.options import Options
from onze.core.policy import Policy, unwrapped
from onze.core.user_input import one_of
from onze_agents.loading.onnx_policy import OnnxPolicy, read_onnx
from onze_agents.loading.sb3_zip import CALLBACK_ZIP, TORCH_FILE_ADVICE, read_sb3_zip
from onze_agents.loading.specs import Parameters, Spec, imported, path_of
from onze_agents.policies.network import NetworkPolicy
from onze_agents.storage.checkpoint import MAX_BYTES, read_checkpoint, write_checkpoint
from onze_agents.storage.run_folder import RunFolder

# The class that plays each kind, by name. A solution solves rounds as it meets them, so it lies in
# the layer above; like the name "perfect", it is imported only when a user asks for it.
_CHECKPOINT_KINDS = {
    "network": ("onze_agents.policies.network", "NetworkPolicy"),
    "normalised_network": ("onze_agents.loading.sb3_zip", "NormalisedNetwork"),
    "table": ("onze_agents.policies.table", "TablePolicy"),
    "solution": ("onze_agents.solver.solution", "Solution"),
    "near_equilibrium": ("onze_agents.solver.multiplayer.near_equilibrium", "NearEquilibrium"),
}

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
    policy = unwrapped(policy)
    if isinstance(policy, NetworkPolicy):  # a zip too
        write_checkpoint(target, policy.to_checkpoint())
    elif isinstance(policy, OnnxPolicy):
        write_atomically(target, policy.to_bytes())
    else:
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
        policy.options = {}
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
        kind = one_of(checkpoint.header["kind"], "its kind", tuple(_CHECKPOINT_KINDS))
        if not isinstance(checkpoint.header["options"], dict):
            raise OnzeError("its options must be a JSON object")
        return imported(*_CHECKPOINT_KINDS[kind]).from_checkpoint(checkpoint)
    except KeyError as error:
        raise OnzeError(f"checkpoint {path} is malformed: it has no {error}") from None
    except OnzeError as error:
        raise OnzeError(f"checkpoint {path} is malformed: {error}") from None
