"""Every setting of a run, with its default and its limits. Flags and TOML keys come from here."""

import dataclasses
import itertools
import numbers
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from onze.core import user_input
from onze.core.errors import OnzeError, did_you_mean
from onze.core.files import MEGABYTE, read_text
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import GameOptions, Options, without_variant
from onze.core.policy import Policy
from onze.core.user_input import read_integer
from onze.engine.actions import NUM_ACTIONS
from onze.engine.history import EARLIER_ROUNDS
from onze.engine.state import STATE
from onze_agents.storage.checkpoint import check_fits
from onze_agents.storage.run_folder import DEFAULT_ALGORITHM

AlgorithmName: TypeAlias = Literal["onze-ppo", "maskable-ppo"]

SELF = "self"
MAX_STEPS = 10**11 - 1  # a checkpoint's name has eleven digits
MAX_ROLLOUT = 2**21
MAX_WIDTH = 4096
MAX_DEPTH = 8
MAX_NUMBER = 1e30  # float32 holds it
OPTION_NAMES = tuple(GameOptions.__annotations__)


class AlgorithmEntry(NamedTuple):
    home: str  # "module:class", imported only when a run starts
    defaults: Mapping[str, Any]  # where they differ from those of `Settings`
    own_settings: tuple[str, ...]  # those that mean nothing to the other algorithms


ALGORITHMS = {
    "onze-ppo": AlgorithmEntry(
        home="onze_agents.training.onze_ppo.ppo:OnzePpo",
        defaults={},
        own_settings=("always_tried", "bfloat16"),
    ),
    "maskable-ppo": AlgorithmEntry(
        home="onze_agents.training.maskable_ppo:StockMaskablePpo",
        defaults={
            "rollout_steps": 8,
            "learning_rate": 4e-3,
            "entropy": 0.08,
            "final_entropy": 0.0,
            "entropy_power": 1.0,
            "gae_lambda": 0.6,
            "adam_epsilon": 1e-5,
        },
        own_settings=(),
    ),
}


class TrainingSettings(GameOptions, total=False):
    """The settings of `train` and the game's options, as keywords. Every one may be left out.

    `onze train --help` gives each setting's meaning and default, and so does docs/training.md.
    """

    algorithm: AlgorithmName
    steps: int | float
    seed: int
    opponent: str | os.PathLike[str] | Policy
    observation: ObservationKind
    hidden: Sequence[int]
    num_envs: int
    rollout_steps: int
    batch_size: int
    epochs: int
    learning_rate: float
    entropy: float
    final_entropy: float
    entropy_power: float
    gamma: float
    gae_lambda: float
    clip_range: float
    vf_coef: float
    max_grad_norm: float
    adam_epsilon: float
    always_tried: float
    temperature: float
    checkpoints: int
    eval_games: int
    log_exploitability: bool
    bfloat16: bool
    device: str
    threads: int


def _setting(default: Any, meaning: str, lowest: float = 0, highest: float = MAX_NUMBER) -> Any:
    limits = {"help": meaning, "lowest": lowest, "highest": highest}
    return dataclasses.field(default=default, metadata=limits)


@dataclasses.dataclass(frozen=True)
class Settings:
    """A checked and complete set of settings. Build one with `parse`."""

    algorithm: str = _setting(DEFAULT_ALGORITHM, f"how to learn: {' or '.join(ALGORITHMS)}")
    steps: int = _setting(4_500_000, "how many decisions to learn from", 1, MAX_STEPS - MAX_ROLLOUT)
    seed: int = _setting(0, "decides the first weights, the deals and the play", 0, 2**32 - 1)
    opponent: str = _setting(SELF, "'self', or any policy that `onze evaluate` takes")
    observation: str = _setting("features", f"what the policy reads: {' or '.join(KINDS)}")
    hidden: tuple[int, ...] = _setting((64, 64), "the widths of both networks' ReLU layers")
    num_envs: int = _setting(1024, "how many games are played side by side", 1, 10**11)
    rollout_steps: int = _setting(16, "decisions in each game between two updates", 1, 10**11)
    batch_size: int = _setting(1024, "decisions in a gradient step, at most a rollout", 2, 10**11)
    epochs: int = _setting(1, "how many passes an update makes over its rollout", 1, 1000)
    learning_rate: float = _setting(6e-3, "the rate at the start; it falls in a line to 0")
    entropy: float = _setting(0.1, "the weight of the entropy bonus at the start")
    final_entropy: float = _setting(0.005, "the weight of the entropy bonus at the end")
    entropy_power: float = _setting(3.0, "the bonus falls with this power of the share left")
    gamma: float = _setting(1.0, "the discount for each decision learned from", 0, 1)
    gae_lambda: float = _setting(0.25, "GAE's lambda: 0 trusts the critic, 1 the rewards", 0, 1)
    clip_range: float = _setting(0.2, "how far PPO lets a probability ratio move from 1")
    vf_coef: float = _setting(0.5, "the weight of the critic's loss")
    max_grad_norm: float = _setting(0.5, "a longer gradient is scaled down to this norm", 1e-12)
    adam_epsilon: float = _setting(1e-8, "what Adam adds to its denominator", 1e-30)
    always_tried: float = _setting(0.02, "each action this likely is tried on a copy", 1e-6, 0.5)
    temperature: float = _setting(1.0, "checkpoints divide the policy's logits by this", 0.01, 1)
    checkpoints: int = _setting(10, "how many checkpoints to keep, evenly spaced", 1, 10_000)
    eval_games: int = _setting(4000, "games against each baseline at a checkpoint", 0, 10**7)
    log_exploitability: bool = _setting(False, "measure exploitability at each checkpoint too")
    bfloat16: bool = _setting(False, "multiply in bfloat16: quicker only on hardware that has it")
    device: str = _setting("auto", "where the networks run: 'auto', 'cpu', 'cuda', ...")
    # More threads gain little on these small networks, and lose several times on a busy machine.
    threads: int = _setting(
        1, "how many threads torch and NumPy use; 0 is one a core, up to 4", 0, 1024
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Settings":
        """Read values as a person typed them, or as a file or a program gave them."""
        values = {name: read_setting(name, value) for name, value in given.items()}
        algorithm = values.get("algorithm", DEFAULT_ALGORITHM)
        if foreign := values.keys() - set(settings_of(algorithm)):
            raise OnzeError(f"{min(foreign)} is not a setting of the algorithm {algorithm!r}")
        settings = cls(**(dict(ALGORITHMS[algorithm].defaults) | values))
        rollout = settings.rollout_size
        read_integer(rollout, "num_envs times rollout_steps", 2, MAX_ROLLOUT)
        if settings.batch_size <= rollout:
            return settings
        if "batch_size" in values:
            raise OnzeError(
                f"batch_size must be from 2 to {rollout}, not {settings.batch_size}: a batch is "
                f"part of a rollout, which has {settings.num_envs} (num_envs) times "
                f"{settings.rollout_steps} (rollout_steps) decisions"
            )
        return dataclasses.replace(settings, batch_size=rollout)

    def as_dict(self) -> dict[str, Any]:
        """The settings that the algorithm has, in a form that JSON and `parse` both take."""
        values = vars(self) | {"hidden": list(self.hidden)}
        return {name: values[name] for name in settings_of(self.algorithm)}

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to whole rollouts."""
        return _divide_up(self.steps, self.rollout_size) * self.rollout_size

    @property
    def checkpoint_steps(self) -> set[int]:
        rollouts = self.total_steps // self.rollout_size
        return {
            _divide_up(rollouts * part, self.checkpoints) * self.rollout_size
            for part in range(1, self.checkpoints + 1)
        }

    def learning_rate_at(self, steps: int) -> float:
        return self.learning_rate * (1 - steps / self.total_steps)

    def entropy_at(self, steps: int) -> float:
        share = float((1 - steps / self.total_steps) ** self.entropy_power)
        return self.final_entropy + (self.entropy - self.final_entropy) * share

    def check_resume_size(self, options: Options, keeps_earlier_rounds: bool) -> None:
        """Refuse a run whose resume file, its largest, would be too large to read back."""
        widths = [observation_size(self.observation, options), *self.hidden, NUM_ACTIONS]
        weights = 2 * sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths))
        games = self.num_envs * (1 + EARLIER_ROUNDS if keeps_earlier_rounds else 1)
        # Four bytes for each weight and for Adam's two moments, and room for the progress log and
        # the optimiser's bases, of which a side of a layer has at most 2 MB.
        room = (16 + 8 * (len(self.hidden) + 1)) * MEGABYTE
        size = 3 * 4 * weights + games * STATE.itemsize + room
        check_fits(f"with hidden={[*self.hidden]} and {self.num_envs} games, the resume file", size)


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}
_CHOICES = {"algorithm": tuple(ALGORITHMS), "observation": tuple(KINDS)}


def _divide_up(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor


def settings_of(algorithm: str) -> list[str]:
    """The names of the shared settings, and of this algorithm's own."""
    special = {name for entry in ALGORITHMS.values() for name in entry.own_settings}
    foreign = special - set(ALGORITHMS[algorithm].own_settings)
    return [name for name in FIELDS if name not in foreign]


def read_setting(name: str, value: Any) -> Any:
    if name not in FIELDS:
        hint = did_you_mean(name, [*FIELDS, *OPTION_NAMES], "see `onze train --help`")
        raise OnzeError(f"unknown setting {name!r:.80}; {hint}")
    kind, limits = FIELDS[name].type, FIELDS[name].metadata
    if name in _CHOICES:
        return user_input.read_choice(value, name, _CHOICES[name])
    if kind is int:
        return user_input.read_integer(value, name, limits["lowest"], limits["highest"])
    if kind is float:
        return user_input.read_number(value, name, limits["lowest"], limits["highest"])
    if kind is bool:
        return user_input.read_switch(value, name)
    if kind is str:
        return _read_text(value, name)
    return _read_widths(value, name)


def _read_text(value: Any, name: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise OnzeError(f"{name} must be a name, not {value!r:.80}")
    is_keyword = name == "device" or user_input.plain_name(value) == SELF
    return value.strip().lower() if is_keyword else value


def _read_widths(value: Any, name: str) -> tuple[int, ...]:
    widths = user_input.read_integers([value] if isinstance(value, numbers.Real) else value, name)
    if not 1 <= len(widths) <= MAX_DEPTH:
        raise OnzeError(f"{name} must be a list of 1 to {MAX_DEPTH} widths, not {value!r:.80}")
    return tuple(read_integer(width, f"a width in {name}", 1, MAX_WIDTH) for width in widths)


def read_choices(
    config: Path | None, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the game's options that were given. Keywords override the file."""
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for choices in (read_toml(config) if config else {}, keywords):
        game = {name: value for name, value in choices.items() if name in OPTION_NAMES}
        settings |= {name: value for name, value in choices.items() if name not in game}
        options |= without_variant(game)
    return settings, {name: value for name, value in options.items() if value is not None}


def read_toml(path: Path) -> dict[str, Any]:
    """Settings and game options by name. Tables only group them."""
    try:
        content = tomllib.loads(read_text(path, "settings file", MEGABYTE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OnzeError(f"settings file {path} is not TOML: {error}") from None
    found: dict[str, Any] = {}
    for heading, entry in content.items():
        table = entry if isinstance(entry, dict) else {heading: entry}
        for key, value in table.items():
            name = user_input.plain_name(key)
            if name in found:
                raise OnzeError(f"settings file {path} sets {name} twice")
            found[name] = value
    if not found:
        raise OnzeError(f"settings file {path} sets nothing; to train with the defaults, omit it")
    for name in found.keys() & set(OPTION_NAMES):
        options = Options.read({name: found[name]})
        found[name] = options.variant if name == "variant" else options.as_dict()[name]
    return found
