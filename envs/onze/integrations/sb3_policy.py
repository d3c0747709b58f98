"""A live MaskablePPO model as a policy. Importing this module imports neither SB3 nor torch."""

import copy
import pickle
import re
import sys
from typing import TYPE_CHECKING, Any, Protocol, Unpack

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import KINDS, ObservationKind, observation_bounds, observation_layout
from onze.core.options import GameOptions, Options, check_options, without_variant
from onze.core.policy import Policy, checked_rows
from onze.engine.state import Floats, Masks
from onze.envs.conventions import vector_space

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecNormalize

# These pass Onze's observations on as they are, but for `VecNormalize`, which the policy repeats.
_KNOWN_LAYERS = {
    *("OnzeEnv", "VecEnv", "DummyVecEnv", "SubprocVecEnv"),
    *("VecCheckNan", "VecMonitor", "VecNormalize", "VecVideoRecorder"),
    *("ActionMasker", "Monitor", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit"),
    *("RecordEpisodeStatistics", "RecordVideo"),
    *("ClipReward", "NormalizeReward", "TransformReward"),
}
_OWN_POLICY = (
    "Normalise with SB3's VecNormalize, which Onze follows, or put the change into a features "
    "extractor, or write a Policy that applies it"
)


class Model(Protocol):
    """A model of Stable-Baselines3, such as `sb3_contrib.MaskablePPO`."""

    def get_env(self) -> Any: ...

    def get_vec_normalize_env(self) -> Any: ...


def is_sb3_model(candidate: object) -> bool:
    module = sys.modules.get("stable_baselines3.common.base_class")  # or no model can exist
    return module is not None and isinstance(candidate, module.BaseAlgorithm)


def as_policy(
    model: Model,
    *,
    normalizer: "VecNormalize | None" = None,
    transfer: bool = False,
    trust_wrappers: bool = False,
    **options: Unpack[GameOptions],
) -> Policy:
    """Wrap a MaskablePPO model as an `onze.Policy`, whatever its network and features extractor.

    The policy is live: it shares the model's weights and normaliser, and so follows the training.
    `copy.deepcopy(policy)` freezes it, and so does sending it to another process. It takes the
    game's options and the kind of observation from the model's environment.

    Args:
        model: A `sb3_contrib.MaskablePPO`, also one that is still learning.
        normalizer: The `VecNormalize` that the model was trained under. It is needed only when it
            is not part of the model's environment, as after `MaskablePPO.load(path)`.
        transfer: Let a model that reads "features" play under other options than its own.
        trust_wrappers: Skip the check on wrappers that Onze does not know. Use it only if yours
            leave observations as they are.
        **options: The game that the model was trained on, if it has no environment to tell.

    Returns:
        A policy for `onze_agents.evaluate`, for `opponent=` and for `onze.Pool`.

    Raises:
        OnzeError: If the model takes no masks, was trained on other options, or reads anything but
            Onze's own observations, as under `NormalizeObservation` or `VecFrameStack`.

    Example:
        >>> import onze.sb3
        >>> from sb3_contrib import MaskablePPO
        >>> model = MaskablePPO("MlpPolicy", onze.sb3.VecEnv(4, episode="round"), n_steps=16)
        >>> policy = onze.sb3.as_policy(model)
        >>> step = onze.GameBatch(5, episode="round").reset()
        >>> policy(step.observations, step.masks).shape
        (5, 63)
    """
    _check_maskable(model)
    env = model.get_env()
    normalizer = normalizer or _only_normalizer(env)
    own = _stated_options(options)
    doubts = []
    if _can_be_asked(env):
        trained_on = env.get_attr("game_options", 0)[0]
        if not transfer:
            check_options("the model", trained_on, Options.parse(trained_on | own))
        own = trained_on
        kind = _observation_kind(
            model, Options.parse(own), [env.get_attr("observation_kind", 0)[0]]
        )
        if not trust_wrappers:
            doubts += _check_wrappers(model, env)
    else:
        kind = _observation_kind(model, Options.parse(own), list(KINDS))
        if not own and not transfer:
            doubts.append(
                "the model has no open Onze environment to tell which game it was trained on; "
                "give its options, as in onze.sb3.as_policy(model, episode='round')"
            )
    if normalizer is None:
        doubts += _check_traces(model, kind, Options.parse(own))
    if transfer and kind != "features":
        raise OnzeError("only a model that reads 'features' can play another game")
    return ModelPolicy(model, normalizer, kind, {} if transfer else own, tuple(doubts))


class ModelPolicy:
    """What `as_policy` returns. It holds the network, but not the model or its environment."""

    def __init__(
        self,
        model: Any,
        normalizer: Any,
        observation: ObservationKind,
        options: dict[str, Any],
        figure_warnings: tuple[str, ...],
    ) -> None:
        self.observation = observation
        self.options = options
        self.figure_warnings = figure_warnings
        self.__name__ = type(model).__name__
        self._network = model.policy
        self._normalizer = normalizer

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        import torch

        network = self._network
        observations, masks = checked_rows(observations, masks, network.observation_space.shape[0])
        if self._normalizer is not None:
            observations = self._normalizer.normalize_obs(observations)
        was_training = network.training
        if was_training:
            network.set_training_mode(False)  # dropout and batch norm would tie the rows together
        try:
            with torch.no_grad():
                logits = _logits(network, torch.tensor(observations, device=network.device))
                illegal = torch.as_tensor(~masks, device=logits.device)
                return np.asarray(logits.masked_fill(illegal, -torch.inf).softmax(dim=1).cpu())
        finally:
            if was_training:
                network.set_training_mode(True)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what only training needs, and carry classes that a notebook has defined."""
        network = copy.copy(self._network)
        network.optimizer = None
        network.action_dist = copy.copy(network.action_dist)
        network.action_dist.distribution = None
        if self._normalizer is not None:  # SB3 cannot pickle one that was itself unpickled
            vars(self._normalizer).setdefault("class_attributes", {})
            vars(self._normalizer).setdefault("returns", None)
        parts = cloudpickle.dumps((network, self._normalizer))
        return vars(self) | {"_network": parts, "_normalizer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._network, self._normalizer = pickle.loads(state["_network"])
        self._network.set_training_mode(False)


def _logits(network: Any, observations: Any) -> Any:
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

    if type(network) is not MaskableActorCriticPolicy:
        return network.get_distribution(observations).distribution.logits
    # The same, without building and validating a distribution, which costs more than the layers.
    features = network.pi_features_extractor(observations)
    return network.action_net(network.mlp_extractor.forward_actor(features))


def _check_maskable(model: Any) -> None:
    module = sys.modules.get("sb3_contrib.common.maskable.policies")
    network = getattr(model, "policy", None) if is_sb3_model(model) else None
    if module is None or not isinstance(network, module.MaskableActorCriticPolicy):
        raise OnzeError(
            f"the model must be a sb3_contrib.MaskablePPO, not {type(model).__name__}; "
            "SB3's other algorithms learn without the mask of legal actions"
        )


def _can_be_asked(env: Any) -> bool:
    is_open = env is not None and not getattr(env.unwrapped, "closed", False)  # its processes
    return is_open and env.has_attr("game_options")


def _stated_options(options: Any) -> dict[str, Any]:
    """Only the options that were given, checked and in their plain form."""
    complete = Options.parse(options).as_dict()
    stated = without_variant(options)
    return {name: complete[name] for name, value in stated.items() if value is not None}


def _observation_kind(
    model: Any, options: Options, kinds: list[ObservationKind]
) -> ObservationKind:
    spaces = {kind: vector_space(kind, options) for kind in kinds}
    for kind, space in spaces.items():
        if model.observation_space == space:
            return kind
    shapes = ", ".join(f"{kind!r} has the shape {space.shape}" for kind, space in spaces.items())
    raise OnzeError(
        f"the model's observation space, of shape {model.observation_space.shape}, is not Onze's "
        f"own for this game, in which {shapes}. Either it was trained on other options, or a "
        f"wrapper such as NormalizeObservation or VecFrameStack changed what it saw. {_OWN_POLICY}"
    )


def _vec_wrappers(env: Any) -> list[Any]:
    """From the outermost inwards."""
    wrappers = []
    while env is not None and env is not env.unwrapped:
        wrappers.append(env)
        env = env.venv
    return wrappers


def _only_normalizer(env: Any) -> Any:
    from stable_baselines3.common.vec_env import VecNormalize

    found = [wrapper for wrapper in _vec_wrappers(env) if isinstance(wrapper, VecNormalize)]
    active = [wrapper for wrapper in found if wrapper.norm_obs]
    if len(active) > 1:
        raise OnzeError("the model's environment normalises its observations more than once")
    return next(iter(active or found), None)


def _check_wrappers(model: Any, env: Any) -> list[str]:
    """A wrapper may change observations and keep their space. So compare what the model saw."""
    names = [type(layer).__name__ for layer in (*_vec_wrappers(env), env.unwrapped)]
    # A Gymnasium env prints as <Outer<Inner<OnzeEnv...>>>, which also works across processes.
    names += re.findall(r"<(\w+)(?=[< ])", env.env_method("__str__")[0])
    unknown = " and ".join(name for name in names if name not in _KNOWN_LAYERS)
    if not unknown:
        return []
    if model._last_obs is None:
        return [
            f"the model has not yet played under {unknown}, so Onze cannot tell whether that "
            "changes observations; if it does, this policy is not the model's"
        ]
    expected = np.stack(env.env_method("_present_observation"))
    if (normalizer := _only_normalizer(env)) is not None:
        expected = normalizer.normalize_obs(expected)
    if not np.array_equal(model._last_obs, expected):
        raise OnzeError(
            f"what the model last saw is not its environment's present observation, so {unknown} "
            f"seems to change observations. {_OWN_POLICY}. If the environment has only moved on "
            "since, as in a callback's _on_step, use as_policy(model, trust_wrappers=True)"
        )
    return []


def _check_traces(model: Any, kind: ObservationKind, options: Options) -> list[str]:
    """A loaded model has lost its wrappers, but keeps the observations that it saw last."""
    had_normalizer = model._last_original_obs is not None
    lost = "the model was trained under a VecNormalize that it does not hold"
    cure = "give it as onze.sb3.as_policy(model, normalizer=VecNormalize.load(path, env))"
    if model._last_obs is None:
        return [f"{lost}; if that normalised observations, {cure}"] if had_normalizer else []
    if are_unchanged(model._last_obs, kind, options):
        return []
    if had_normalizer:
        raise OnzeError(f"{lost}; {cure}")
    raise OnzeError(
        "what the model last saw is no observation of Onze's, so it was probably trained under a "
        f"wrapper such as TransformObservation. {_OWN_POLICY}"
    )


def are_unchanged(rows: Floats, kind: ObservationKind, options: Options) -> bool:
    """Whether Onze could have given these rows. Scaling, shifting or noise spoils their flags."""
    layout = observation_layout(kind, **options.as_dict())
    flags = rows[:, layout["seated" if kind == "features" else "first_player"]]  # never all zero
    in_bounds = ((rows >= 0) & (rows <= observation_bounds(kind, options))).all()
    return bool(in_bounds and np.isin(flags, (0, 1)).all() and flags.any(axis=1).all())
