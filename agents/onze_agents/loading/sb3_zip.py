"""A MaskablePPO zip as a NumPy network. Its pickles are never loaded."""

import io
import pickle
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError, require
from onze.core.files import MEGABYTE, parse_json_object
from onze.core.observations import ObservationKind
from onze.core.options import Options, as_keywords, differing_options
from onze.integrations.sb3_policy import are_unchanged
from onze_agents.loading.sb3_observations import (
    WRAPPER_ADVICE,
    last_observations,
    observation_kind,
    options_shown,
)
from onze_agents.policies.network import ACTIVATIONS, Layer, NetworkPolicy
from onze_agents.storage.checkpoint import MAX_BYTES

TORCH_FILE_ADVICE = (
    "it was written by `torch.save` or by pickle, so it holds code or bare weights. Build the "
    "network in Python, and write it with `onze_agents.save(network, 'network.onnx')`"
)
_POLICY_MODULE = "sb3_contrib.common.maskable.policies"
_ACTIVATION = re.compile(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>")
_HIDDEN_WEIGHT = re.compile(r"mlp_extractor\.policy_net\.\d+\.weight")
_CRITIC = ("mlp_extractor.value_net.", "value_net.")


def read_sb3_zip(path: Path, name: str, transfer: bool, game: Options) -> NetworkPolicy:
    """The model's actor, whose warnings call it by `name`.

    With `transfer`, the user knows that the model was trained on another game.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith(("/data.pkl", "/archive_format")) for name in archive.namelist()):
                raise OnzeError(TORCH_FILE_ADVICE)
            text, weights = _member(archive, "data"), _member(archive, "policy.pth")
        data = parse_json_object(text.decode(errors="replace"), "its data")
        kind = observation_kind(data, game)
        doubts = _doubts(data, kind, game, transfer)
        activation = _activation(data)
        policy = NetworkPolicy(_actor_layers(_tensors(weights)), activation, kind, game)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise OnzeError(f"zip {path} is cut off or damaged: {error}") from None
    except OnzeError as error:
        raise OnzeError(f"cannot use {path}: {error}") from None
    policy.figure_warnings = tuple(f"{name} {doubt}" for doubt in doubts)
    return policy


def _doubts(
    data: dict[str, Any], kind: ObservationKind, game: Options, transfer: bool
) -> list[str]:
    """Why the model may not play here as it did in training, judged by what it saw last."""
    rows = last_observations(data, kind, game)
    if rows is None or not are_unchanged(rows, kind, game):
        if data.get("_last_original_obs") is not None:
            return [
                "was trained under VecNormalize, whose statistics it does not hold, and here gets "
                "observations that are not normalised; for its true strength, load the model with "
                "its normaliser and give it through `onze.sb3.as_policy(model)`"
            ]
        if rows is not None:
            raise OnzeError(
                "the last observations that it saw are not Onze's own, so it was probably trained "
                f"under a wrapper such as gymnasium's TransformObservation; {WRAPPER_ADVICE}"
            )
    elif kind == "features" and not transfer:
        trained_with = differing_options(options_shown(rows[0]), game)
        if trained_with:
            return [
                f"was last trained with {as_keywords(trained_with)}, which this game does not "
                "have; give those options, or add ?transfer=true if you mean it to play another "
                "game"
            ]
    return []


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise OnzeError(f"it has no {name!r}, so `model.save` did not write it")
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise OnzeError(f"its {name!r} is too large: over {MAX_BYTES // MEGABYTE:,} MB unpacked")
    return archive.read(name)


def _activation(data: dict[str, Any]) -> str:
    """Beside each pickle, SB3 writes its fields as plain text."""
    policy_class, keywords = data.get("policy_class"), data.get("policy_kwargs") or {}
    module = policy_class.get("__module__") if isinstance(policy_class, dict) else None
    if module != _POLICY_MODULE or not isinstance(keywords, dict):
        raise _cannot_rebuild(f"a policy class from {module}, not MaskablePPO's MlpPolicy")
    extractor = str(keywords.get("features_extractor_class", ""))
    if extractor not in ("", "<class 'stable_baselines3.common.torch_layers.FlattenExtractor'>"):
        raise _cannot_rebuild(f"the features extractor {extractor}")
    if "activation_fn" not in keywords:
        return "tanh"
    match = _ACTIVATION.fullmatch(str(keywords["activation_fn"]))
    if not match or match[1].lower() not in ACTIVATIONS:
        raise _cannot_rebuild(f"the activation {keywords['activation_fn']}")
    return match[1].lower()


def _tensors(content: bytes) -> dict[str, Any]:
    torch = require("torch", "train")
    try:
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return {str(name): tensor.detach().float().numpy() for name, tensor in state.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError, TypeError):
        raise OnzeError("its 'policy.pth' is damaged, or holds more than weights") from None


def _actor_layers(tensors: dict[str, Any]) -> list[Layer]:
    depth = sum(bool(_HIDDEN_WEIGHT.fullmatch(name)) for name in tensors)
    # Every other module of the sequence is an activation.
    modules = [*(f"mlp_extractor.policy_net.{2 * index}" for index in range(depth)), "action_net"]
    expected = {f"{module}.{part}" for module in modules for part in ("weight", "bias")}
    if odd := expected ^ {name for name in tensors if not name.startswith(_CRITIC)}:
        raise _cannot_rebuild(f"a network that differs from MlpPolicy's at {min(odd)}")
    return [(tensors[f"{module}.weight"], tensors[f"{module}.bias"]) for module in modules]


def _cannot_rebuild(what: str) -> OnzeError:
    return OnzeError(
        f"it has {what}, which Onze cannot rebuild without running code from the file; load the "
        "model yourself, and give it through `onze.sb3.as_policy(model)`, `onze_agents.save` or "
        "a Policy of your own"
    )
