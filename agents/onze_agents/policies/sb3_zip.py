"""A MaskablePPO zip as a NumPy network. Its pickles are never opened."""

import io
import pickle
import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError, require
from onze.core.files import MEGABYTE, check_size, parse_json_object
from onze.core.observations import KINDS, observation_size
from onze.core.options import Options
from onze_agents.policies.network import ACTIVATIONS, Layer, NetworkPolicy
from onze_agents.storage.checkpoint import MAX_BYTES

_POLICY_MODULE = "sb3_contrib.common.maskable.policies"
_ACTIVATION = re.compile(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>")
_HIDDEN_WEIGHT = re.compile(r"mlp_extractor\.policy_net\.\d+\.weight")
_CRITIC = ("mlp_extractor.value_net.", "value_net.")


def read_sb3_zip(path: Path, options: Options) -> NetworkPolicy:
    """The zip names no game. The width of its input tells which observation it reads."""
    check_size(path, "SB3 zip", MAX_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            text, weights = _member(archive, "data"), _member(archive, "policy.pth")
        data = parse_json_object(text.decode(errors="replace"), "its data")
        activation = _activation(data)
        layers = _actor_layers(_tensors(weights))
        policy = NetworkPolicy(layers, activation, _observation(layers, options), options)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise OnzeError(f"SB3 zip {path} is cut off or is not a zip file: {error}") from None
    except OnzeError as error:
        raise OnzeError(f"cannot use SB3 zip {path}: {error}") from None
    if data.get("_last_original_obs") is not None:
        warnings.warn(
            f"{path} was trained under VecNormalize, whose statistics it does not hold. If that "
            "normalised observations, wrap the model as a Policy that normalises them too.",
            stacklevel=2,
        )
    return policy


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


def _observation(layers: list[Layer], options: Options) -> str:
    sizes = {kind: observation_size(kind, options) for kind in KINDS}
    width = layers[0][0].shape[-1] if layers[0][0].ndim else 0
    for kind, size in sizes.items():
        if size == width:
            return kind
    raise OnzeError(
        f"its network takes {width} inputs, but in this game 'features' has {sizes['features']} "
        f"and 'history' has {sizes['history']}; give the game options that it was trained on"
    )


def _cannot_rebuild(what: str) -> OnzeError:
    return OnzeError(f"it has {what}; load it yourself and give it as a Policy or module:name")
