"""A MaskablePPO zip and its normaliser as a NumPy network, read without running their code."""

import base64
import contextlib
import io
import pickle
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.core.files import MEGABYTE, check_size, parse_json_object
from onze.core.observations import observation_size
from onze.core.options import Options
from onze.core.policy import checked_rows
from onze.core.user_input import read_path
from onze.engine.state import Floats, Masks
from onze.integrations.sb3_policy import (
    OTHER_ALGORITHMS,
    Statistics,
    Traces,
    has_learned_twice,
    named_game,
    trained_for,
)
from onze_agents.policies.network import ACTIVATIONS, Layer, NetworkPolicy
from onze_agents.storage.checkpoint import MAX_BYTES, Checkpoint

CALLBACK_ZIP = re.compile(r"(?P<prefix>.*)_(?P<steps>\d+)_steps\.zip")  # of CheckpointCallback
TORCH_FILE_ADVICE = (
    "it was written by `torch.save` or by pickle, so it holds code or bare weights. Build the "
    "network in Python, and write it with `onze_agents.save(network, 'network.onnx')`"
)
_POLICY_MODULE = "sb3_contrib.common.maskable.policies"
_ACTIVATION = re.compile(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>")
_HIDDEN_WEIGHT = re.compile(r"mlp_extractor\.policy_net\.\d+\.weight")
_COMPILED = "_orig_mod."  # in the name of each weight below a `torch.compile`
_CRITIC = ("mlp_extractor.value_net.", "value_net.")
_NAME_THE_STATISTICS = (
    "save its statistics with `env.save(PATH)`, and add ?statistics=PATH to the zip's name"
)


def read_sb3_zip(
    path: Path, statistics: str | None, stated: Mapping[str, Any], transfer: bool
) -> NetworkPolicy:
    """The model's actor. `statistics` is the path of its normaliser, or of a folder of them."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith(("/data.pkl", "/archive_format")) for name in archive.namelist()):
                raise OnzeError(TORCH_FILE_ADVICE)
            text, weights = _member(archive, "data"), _member(archive, "policy.pth")
        data = parse_json_object(text.decode(errors="replace"), "its data")
        activation, traces = _activation(data), _traces(data)
        file = _statistics_file(path, statistics, traces)
        origin, scaling = (None, {}) if file is None else _read_statistics(file)
        kind, game = trained_for(traces, stated, transfer, origin, _NAME_THE_STATISTICS)
        network = NetworkPolicy(_actor_layers(_tensors(weights)), activation, kind, game)
        if not scaling:
            return network
        header, tensors = network.to_checkpoint()
        return NormalisedNetwork.from_checkpoint(Checkpoint(header, tensors | scaling))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise OnzeError(f"zip {path} is cut off or damaged: {error}") from None
    except OnzeError as error:
        raise OnzeError(f"cannot use {path}: {error}") from None


class NormalisedNetwork(NetworkPolicy):
    """A network behind the statistics of a `VecNormalize`, which its checkpoint keeps too."""

    _scaling: dict[str, Floats]

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        mean, deviation, clip = self._scaling.values()
        observations, masks = checked_rows(observations, masks, len(mean))
        return super().__call__(np.clip((observations - mean) / deviation, -clip, clip), masks)

    def to_checkpoint(self, **notes: Any) -> Checkpoint:
        header, tensors = super().to_checkpoint(**notes)
        return Checkpoint(header | {"kind": "normalised_network"}, tensors | self._scaling)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> NetworkPolicy:
        policy = super().from_checkpoint(checkpoint)
        assert isinstance(policy, cls)
        size = observation_size(policy.observation, Options.parse(policy.options))
        policy._scaling = {name: checkpoint.tensors[name] for name in ("mean", "deviation", "clip")}
        if [part.shape for part in policy._scaling.values()] != [(size,), (size,), ()]:
            raise OnzeError(f"the statistics are not those of an observation of {size} entries")
        return policy


# The network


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
    if module != _POLICY_MODULE and str(module).startswith(("stable_baselines3.", "sb3_contrib.")):
        raise OnzeError(f"its policy class is from {module}. {OTHER_ALGORITHMS}")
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
        return {
            str(name).replace(_COMPILED, ""): tensor.detach().float().numpy()
            for name, tensor in state.items()
        }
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
        "model with `MaskablePPO.load`, and give it to `evaluate` or to `onze_agents.save`"
    )


# The pickles


def _traces(data: dict[str, Any]) -> Traces:
    def field(name: str) -> Any:
        return _Unpickler(io.BytesIO(base64.b64decode(data[name][":serialized:"]))).load()

    with _damaged("its data is damaged"):
        if "Box" not in data["observation_space"][":type:"]:
            return Traces()
        space = field("observation_space").state
        last, original = (
            None if data.get(name) is None else _array(field(name))
            for name in ("_last_obs", "_last_original_obs")
        )
        options = named_game(data["observation_space"])
        is_blind = last is None and bool(data.get("num_timesteps"))
        bounds = _array(space["low"]), _array(space["high"])
        return Traces(bounds, options, last, original, is_blind, has_learned_twice(data))


def _statistics_file(path: Path, given: str | None, traces: Traces) -> Path | None:
    place = path.parent if given is None else read_path(given, "statistics")
    match = CALLBACK_ZIP.fullmatch(path.name)
    if match and place.is_dir():
        place /= f"{match['prefix']}_vecnormalize_{match['steps']}_steps.pkl"
    is_wanted = given is not None or (traces.last_original is not None and place.is_file())
    return place if is_wanted else None


def _read_statistics(file: Path) -> tuple[Statistics, dict[str, Floats]]:
    """Where a saved `VecNormalize` comes from, and what it does to observations, if anything."""
    check_size(file, "the file of statistics", MAX_BYTES)
    with _damaged(f"{file} is damaged, or `VecNormalize.save` did not write it"):
        unpickler = _Unpickler(io.BytesIO(file.read_bytes()))
        normalizer = unpickler.load().state
        if unpickler.outermost_class != "VecNormalize":  # a subclass may scale in its own way
            raise ValueError(unpickler.outermost_class)
        if not normalizer["norm_obs"]:
            return Statistics(scale_observations=False), {}
        game = named_game(normalizer["observation_space"].state)
        moments = normalizer["obs_rms"].state
        last = _array(normalizer["old_obs"]) if "old_obs" in normalizer else None
        return Statistics(True, game, last), {
            "mean": _array(moments["mean"]),
            "deviation": np.sqrt(_array(moments["var"]) + _array(normalizer["epsilon"])),
            "clip": _array(normalizer["clip_obs"]),
        }


class _Inert:
    """Stands for every class and function that a pickle names, and only keeps what it is given."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        inert = super().__new__(cls)
        inert.arguments = arguments
        return inert

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    outermost_class = ""

    def find_class(self, module: str, name: str) -> Any:
        self.outermost_class = self.outermost_class or name
        return _Inert


def _array(stored: Any) -> NDArray[Any]:
    """A number, or NumPy's pickle of an array, before protocol 5 and from it on, or of a scalar."""
    match stored:
        case _Inert(state=(_, shape, dtype, is_fortran, content)):
            order = "F" if is_fortran else "C"
        case _Inert(arguments=(content, dtype, shape, order)):
            pass
        case _Inert(arguments=(dtype, content)):
            shape, order = (), "C"
        case _:
            return np.array(float(stored))
    return np.frombuffer(content, dtype.arguments[0]).reshape(shape, order=cast(Any, order))


@contextlib.contextmanager
def _damaged(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged pickle may raise nearly anything
        raise OnzeError(f"{message} ({error!r:.100})") from None
