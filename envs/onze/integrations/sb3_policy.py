"""A MaskablePPO model as a policy, and the check that a live model and a zip both pass.

Importing this module imports neither SB3 nor torch.
"""

import abc
import copy
import io
import pickle
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import cloudpickle
import gymnasium
import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import KINDS, ObservationKind, observation_bounds, observation_layout
from onze.core.options import (
    GameOptions,
    Options,
    as_keywords,
    check_options,
    differing_options,
    without_variant,
)
from onze.core.policy import Policy, checked_rows
from onze.engine.state import VALUES, Floats, Masks
from onze.envs.opponents import Model

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecNormalize

OTHER_ALGORITHMS = (
    "Of SB3's algorithms, only MaskablePPO learns with the mask of legal actions. For another, "
    "load the model yourself and write a Policy that masks its scores, as docs/sb3.md shows. A "
    "recurrent model cannot play, since a policy keeps no memory"
)
_OWN_POLICY = (
    "write a Policy that repeats the wrapper's work. Or train with SB3's VecNormalize, which Onze "
    "follows, or with the change in a features extractor"
)
_GIVE_THE_NORMALIZER = (
    "give it as onze.sb3.as_policy(model, normalizer=VecNormalize.load(path, env))"
)
_TRUST = "if it read them as Onze gives them, use onze.sb3.as_policy(model, trust_wrappers=True)"
_LIBRARIES = ("gymnasium", "onze", "sb3_contrib", "stable_baselines3")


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
    game's options from the model's environment, or else from its observation space.

    Args:
        model: A `sb3_contrib.MaskablePPO`, also one that is still learning.
        normalizer: The `VecNormalize` that the model was trained under. It is needed only when it
            is not part of the model's environment, as after `MaskablePPO.load(path)`.
        transfer: Let a model that reads "features" play under other options than its own.
        trust_wrappers: Take your word that the model's wrappers leave observations and actions
            as they are, where Onze cannot tell.
        **options: The game that the model was trained on, if the model does not say.

    Raises:
        OnzeError: If the model takes no masks, was trained on other options or does not say on
            which, lacks its normaliser, or reads anything but Onze's own observations, as under
            `NormalizeObservation` or `VecFrameStack`.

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
    stated, env = stated_options(options), model.get_env()
    is_open = env is not None and not getattr(env.unwrapped, "closed", False)  # its processes
    is_onzes = is_open and env.has_attr("game_options")
    own_normalizer = _normalizer_in(env)
    normalizer = normalizer or own_normalizer
    traces = _traces(model, env if is_onzes else None, trust_wrappers)
    try:
        kind, game = trained_for(
            traces, stated, transfer, _statistics(normalizer), _GIVE_THE_NORMALIZER
        )
        if is_onzes and not trust_wrappers:
            _check_wrappers(env, traces.last, own_normalizer)
    except OnzeError as error:
        raise OnzeError(f"cannot use the model: {error}") from None
    policy = ModelPolicy(model, normalizer, kind, {} if transfer else game.as_dict())
    policy.trained_on = game.as_dict() if game == traces.game else {}
    if transfer and policy.transfer is None:
        raise OnzeError("only a model that reads 'features' can play another game")
    check_game("the model", policy.options, Options.parse(policy.options | stated), policy.transfer)
    return policy


def stated_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Only the options that were given, and all that a variant stands for."""
    return {name: value for name, value in without_variant(options).items() if value is not None}


def check_game(name: str, own: Mapping[str, Any], game: Options, transfer: str | None) -> None:
    """Refuse another game than a policy's own. `transfer` is what could play it instead."""
    try:
        check_options(name, own, game)
    except OnzeError as error:
        if transfer is None:
            raise
        raise OnzeError(
            f"{error}; use it in its own game, apart from policies of other games. To see how it "
            f"plays this game, which it has not learned, give {transfer}"
        ) from None


class ModelPolicy:
    """What `as_policy` returns. It holds the network, but not the model or its environment."""

    bookkeeping = ()  # so that its identity is read from the network, and not from a pickle of it

    def __init__(
        self, model: Any, normalizer: Any, observation: ObservationKind, options: dict[str, Any]
    ) -> None:
        self.observation = observation
        self.options = options
        self.trained_on: dict[str, Any] = {}
        self.__name__ = type(model).__name__
        self.network = _network_of(model)
        self.normalizer = normalizer

    @property
    def transfer(self) -> str | None:
        """How to let the model play another game, if it can."""
        return (
            "onze.sb3.as_policy(model, transfer=True)" if self.observation == "features" else None
        )

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        import torch

        network = self.network
        observations, masks = checked_rows(observations, masks, network.observation_space.shape[0])
        if self.normalizer is not None:
            observations = self.normalizer.normalize_obs(observations)
        was_training = network.training
        if was_training:
            network.set_training_mode(False)  # dropout and batch norm would tie the rows together
        try:
            with torch.no_grad():
                rows = (torch.tensor(part, device=network.device) for part in (observations, masks))
                return np.asarray(self.probabilities(*rows).cpu())
        finally:
            if was_training:
                network.set_training_mode(True)

    def probabilities(self, observations: Any, masks: Any) -> Any:
        """The network's answer to tensors that are already normalised."""
        from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

        network = self.network
        if type(network) is MaskableActorCriticPolicy:  # its distribution outweighs its layers
            features = network.pi_features_extractor(observations)
            logits = network.action_net(network.mlp_extractor.forward_actor(features))
        else:
            logits = network.get_distribution(observations).distribution.logits
        return logits.masked_fill(~masks, -np.inf).softmax(dim=1)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what only training needs, and carry classes that a notebook has defined."""
        network = copy.copy(self.network)
        network.optimizer = None
        network.action_dist = copy.copy(network.action_dist)
        network.action_dist.distribution = None
        if self.normalizer is not None:  # SB3 cannot pickle one that was itself unpickled
            vars(self.normalizer).setdefault("class_attributes", {})
            vars(self.normalizer).setdefault("returns", None)
        parts = io.BytesIO()
        _NetworkPickler(parts).dump((network, self.normalizer))
        return vars(self) | {"network": parts.getvalue(), "normalizer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.network, self.normalizer = pickle.loads(state["network"])
        self.network.set_training_mode(False)


class _NetworkPickler(cloudpickle.Pickler):
    """Also takes the layers that torch refuses to pickle."""

    def reducer_override(self, part: Any) -> Any:
        import torch

        if isinstance(part, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            script = io.BytesIO()
            torch.jit.save(part, script)
            return torch.jit.load, (io.BytesIO(script.getvalue()),)
        if isinstance(part, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(part):
            return object.__new__, (type(part),), vars(part)
        return super().reducer_override(part)


# What a model was trained on


class Traces(NamedTuple):
    """What a model keeps of its training, in a zip too."""

    bounds: tuple[Floats, Floats] | None = None  # of its observation space, if that is a Box
    game: Options | None = None  # that its space or its environment names
    last: Floats | None = None  # the observations that it saw last
    last_original: Floats | None = None  # some from below its VecNormalize, if it ever had one
    is_blind: bool = False  # it has learned, and nothing shows from which observations
    may_have_moved: bool = False  # to another environment than the one that named `game`


class Statistics(NamedTuple):
    """What a `VecNormalize` says of itself, in its file too."""

    scale_observations: bool
    game: Options | None = None  # that its space names
    last: Floats | None = None  # the observations that it got last


def named_game(space_attributes: Mapping[str, Any]) -> Options | None:
    label = space_attributes.get("onze")
    return None if label is None else Options.read(label["options"])


def has_learned_twice(fields: Mapping[str, Any]) -> bool:
    """Whether `learn` was called again, by a model's attributes or its zip's data."""
    rollouts = fields["num_timesteps"] // (fields["n_steps"] * fields["n_envs"])
    has_more_updates = fields["_n_updates"] > rollouts * fields["n_epochs"]
    return bool(fields["_num_timesteps_at_start"] or has_more_updates)


def trained_for(
    traces: Traces,
    stated: Mapping[str, Any],
    transfer: bool,
    statistics: Statistics | None,
    normalizer_cure: str,
) -> tuple[ObservationKind, Options]:
    """The observation and the game of a model that plays here as it did in training."""
    normalises = statistics is not None and statistics.scale_observations
    game = traces.game or Options.parse(stated)
    kind = _observation_kind(traces.bounds, game)

    # The space survives wrappers that scale observations, so the observations have to tell.
    rows = traces.last
    if rows is not None and _are_onzes(rows, kind, game):
        if normalises:
            raise OnzeError("it last saw plain observations, so these statistics are not its own")
    elif (rows := rows if traces.last_original is None else traces.last_original) is not None:
        if not _are_onzes(rows, kind, game):
            raise OnzeError(f"a wrapper changed the observations that it last saw; {_OWN_POLICY}")
        if statistics is None or (traces.last is not None and not normalises):
            raise OnzeError(
                f"it was trained under a VecNormalize that it does not hold; {normalizer_cure}"
            )
    elif traces.is_blind:
        raise OnzeError(f"it kept no observation to show what it was trained on; {_TRUST}")

    game = _last_game(traces, rows if kind == "features" else None, stated, transfer)
    if statistics is not None and normalises:
        _check_same_game(statistics, kind, game, transfer)
    return kind, game


def _last_game(
    traces: Traces, features: Floats | None, stated: Mapping[str, Any], transfer: bool
) -> Options:
    """The space keeps the name of the first game after `set_env`, but "features" show the last."""
    game = traces.game or Options.parse(stated)
    shown, least_target = ({}, 0) if features is None else _shown(features)
    is_named = traces.game is not None and not differing_options(shown, game)
    if is_named and game.target_score >= least_target:
        is_shown = shown and (game.episode == "round" or game.target_score == least_target)
        if traces.may_have_moved and not (is_shown or stated or transfer):
            raise OnzeError(
                "it learned more than once, and names only its first game for sure; give that "
                "game's options, such as variant='match' (--variant match). If it went on in "
                "another, set model.observation_space = env.observation_space, and give that one's"
            )
        return game
    game = Options.parse({**stated, **shown})
    if transfer or (stated and game.target_score >= least_target):
        return game
    if game.target_score < least_target:
        raise OnzeError(f"it last played to {least_target} points or more; give its target_score")
    raise OnzeError(
        "it does not say for sure which game it was trained on; give that game's options, such "
        "as variant='match' (--variant match) for the standard match"
    )


def _check_same_game(
    statistics: Statistics, kind: ObservationKind, game: Options, transfer: bool
) -> None:
    own = {} if statistics.game is None else statistics.game.as_dict()
    rows = statistics.last
    if kind == "features" and rows is not None and _are_onzes(rows, kind, game):
        shown, _ = _shown(rows)
        # `VecNormalize.load` takes the space of whichever environment it is given.
        if statistics.game is None or differing_options(shown, statistics.game):
            own = shown
    if transfer:  # then the model's own may be unknown
        own.pop("target_score", None)
    if other := differing_options(own, game):
        learned = {name: game.as_dict()[name] for name in other}
        raise OnzeError(
            f"it was trained with {as_keywords(learned)}, but these statistics are of a game with "
            f"{as_keywords(other)}; give those that were saved with the model"
        )


def _observation_kind(bounds: tuple[Floats, Floats] | None, game: Options) -> ObservationKind:
    if bounds is not None and bounds[1].dtype == np.float32 and not bounds[0].any():
        for kind in KINDS:
            if np.array_equal(bounds[1], observation_bounds(kind, game)):
                return kind
    raise OnzeError(
        "its observation space is not Onze's own for this game. Give the game options that it was "
        f"trained on or, if a wrapper such as VecFrameStack changed the space, {_OWN_POLICY}"
    )


def _are_onzes(rows: Floats, kind: ObservationKind, game: Options) -> bool:
    """Whether these rows hold what Onze's always do: flags, counts, elevenths and shares of 1."""
    highest, layout = observation_bounds(kind, game), observation_layout(kind, **game.as_dict())
    if rows.shape[1:] != highest.shape or not ((rows >= 0) & (rows <= highest)).all():
        return False
    flags = rows[:, layout["seated" if kind == "features" else "first_player"]]
    is_sound = np.isin(flags, (0, 1)).all() and flags.any(axis=1).all()
    elevenths = rows * VALUES
    if kind == "features":
        totals = rows[:, layout["may_hold"]].reshape(len(rows), -1, VALUES).sum(axis=2)
        is_sound &= np.allclose(totals, totals > 0, atol=1e-3)
        is_sound &= (totals.any(axis=1) >= rows[:, layout["to_move"]].any(axis=1)).all()
        elevenths[:, layout["may_hold"]] = 0
    return bool(is_sound and np.allclose(elevenths, elevenths.round(), atol=1e-3))


def _shown(rows: Floats) -> tuple[dict[str, Any], int]:
    """The options that "features" show, and the least that the target score can be."""
    layout = observation_layout("features")
    is_round, points, face_up, held, inert, cancelled = rows[0, layout["rules"]]
    options = {
        "num_players": int(rows[0, layout["seated"]].sum()),
        "deck": rows[0, layout["full_deck"]].astype(int).tolist(),
        "episode": "round" if is_round else "match",
        "reward": "points" if points else "win",
        "aside_face_up": bool(face_up),
        "four_trigger": "held" if held else "played",
        "forced_discard": "inert" if inert else "applied",
        "empty_deck": "cancelled" if cancelled else "out",
    }
    return options, round(float(rows[:, layout["points_needed"]].max()) * VALUES)


# What only a live model has


def _network_of(model: Any) -> Any:
    """`torch.compile` wraps a network, and the two share their weights."""
    return getattr(model.policy, "_orig_mod", model.policy)


def _check_maskable(model: Any) -> None:
    module = sys.modules.get("sb3_contrib.common.maskable.policies")
    network = _network_of(model) if is_sb3_model(model) else None
    if module is None or not isinstance(network, module.MaskableActorCriticPolicy):
        raise OnzeError(
            f"the model must be a sb3_contrib.MaskablePPO, not {type(model).__name__}. "
            f"{OTHER_ALGORITHMS}"
        )


def _traces(model: Any, env: Any, trust_wrappers: bool) -> Traces:
    """`env` is the model's environment, if that is Onze's and can be asked."""
    space = model.observation_space
    if not isinstance(space, gymnasium.spaces.Box):
        return Traces()
    game = named_game(vars(space))
    has_moved = model._last_obs is None and model.num_timesteps > 0  # `set_env`, `load(env=...)`
    if env is not None:
        present = Options.parse(env.get_attr("game_options", 0)[0])
        game = None if has_moved and game not in (None, present) else present
    is_blind = has_moved and env is None and not trust_wrappers
    seen = model._last_obs, model._last_original_obs
    may_have_moved = env is None and has_learned_twice(vars(model))
    return Traces((space.low, space.high), game, *seen, is_blind, may_have_moved)


def _vec_layers(env: Any) -> list[Any]:
    return [env] if env is None or env is env.unwrapped else [env, *_vec_layers(env.venv)]


def _normalizer_in(env: Any) -> Any:
    from stable_baselines3.common.vec_env import VecNormalize

    found = [layer for layer in _vec_layers(env) if isinstance(layer, VecNormalize)]
    if len(found) > 1:
        raise OnzeError("the model's environment has VecNormalize more than once; keep one")
    return found[0] if found else None


def _statistics(normalizer: Any) -> Statistics | None:
    """One that has not seen an observation yet holds no statistics, and so counts as none."""
    from stable_baselines3.common.vec_env import VecNormalize

    if not isinstance(normalizer, VecNormalize | None):
        raise OnzeError(f"normalizer must be a VecNormalize, not {normalizer!r:.80}")
    if normalizer is None:
        return None
    moments: Any = normalizer.obs_rms if normalizer.norm_obs else None
    if moments is not None and moments.count < 1:
        return None
    game = named_game(vars(normalizer.observation_space))
    return Statistics(bool(normalizer.norm_obs), game, vars(normalizer).get("old_obs"))


class _MayChangeObservations(abc.ABC):  # noqa: B024
    """Any wrapper that says so, or that is the user's own. SB3 finds these in other processes."""

    @classmethod
    def __subclasshook__(cls, wrapper: type) -> bool:
        is_own = wrapper.__module__.partition(".")[0] not in _LIBRARIES
        return is_own or issubclass(wrapper, gymnasium.ObservationWrapper)


def _check_wrappers(env: Any, last: Floats | None, normalizer: Any) -> None:
    """A wrapper of observations is harmless if the model last saw just what the game now shows."""
    if any(env.env_is_wrapped(gymnasium.ActionWrapper)):
        raise OnzeError(
            "an ActionWrapper stands between it and the game; write a Policy that repeats the "
            "wrapper's work or, if that changes no action, use "
            "onze.sb3.as_policy(model, trust_wrappers=True)"
        )
    is_wrapped = any(isinstance(layer, _MayChangeObservations) for layer in _vec_layers(env))
    if not is_wrapped and not any(env.env_is_wrapped(_MayChangeObservations)):
        return
    if last is not None:
        present = np.stack(env.env_method("_present_observation"))
        if np.array_equal(last, normalizer.normalize_obs(present) if normalizer else present):
            return
    raise OnzeError(
        "a wrapper of its environment may change observations, and it has not just seen the "
        f"game's own; {_TRUST}. Otherwise {_OWN_POLICY}"
    )
