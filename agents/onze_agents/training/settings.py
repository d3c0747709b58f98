"""Every setting of a run, with its default and its limits. Flags and TOML keys come from here."""

import dataclasses
import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onze.core import options as game_options
from onze.core.errors import OnzeError, one_of, whole_number
from onze.core.files import MEGABYTE, read_text
from onze.core.observations import KINDS

SELF = "self"
MAX_ROLLOUT = 2**21
MAX_WIDTH = 4096
MAX_DEPTH = 8
MAX_NUMBER = 1e30  # float32 holds it


def _setting(default: Any, meaning: str, lowest: float = 0, highest: float | None = None) -> Any:
    limits = {"help": meaning, "lowest": lowest, "highest": highest}
    return dataclasses.field(default=default, metadata=limits)


@dataclasses.dataclass(frozen=True)
class Settings:
    steps: int = _setting(5_000_000, "decisions to learn from", 1, 10**11 - MAX_ROLLOUT)
    seed: int = _setting(0, "of the weights, the deals and the play", 0, 2**32 - 1)
    opponent: str = _setting(SELF, "'self', or any policy that `onze evaluate` takes")
    observation: str = _setting("features", "'features' or 'history'")
    hidden: tuple[int, ...] = _setting((64, 64), "the widths of both networks' ReLU layers")
    num_envs: int = _setting(1024, "games played side by side", 1)
    rollout_steps: int = _setting(16, "decisions in each game between updates", 1)
    batch_size: int = _setting(1024, "decisions in a gradient step", 2)
    epochs: int = _setting(1, "passes over a rollout", 1, 1000)
    learning_rate: float = _setting(6e-3, "at the start; it falls in a line to 0")
    entropy: float = _setting(0.1, "the entropy bonus at the start, in units of reward")
    final_entropy: float = _setting(0.005, "the same at the end; most of the fall comes early")
    gamma: float = _setting(1.0, "the discount for each decision learned from", 0, 1)
    gae_lambda: float = _setting(0.25, "GAE's lambda", 0, 1)
    clip_range: float = _setting(0.2, "PPO's clip range")
    checkpoints: int = _setting(10, "how many to keep and evaluate, evenly spaced", 1, 10_000)
    eval_games: int = _setting(4000, "against each baseline at each checkpoint; 0: none", 0, 10**7)
    log_exploitability: bool = _setting(False, "measure exploitability at each checkpoint too")
    bfloat16: bool = _setting(False, "multiply in bfloat16: quicker only on hardware that has it")
    device: str = _setting("auto", "as in SB3: 'auto', 'cpu', 'cuda', ...")
    threads: int = _setting(0, "torch's threads; 0 takes a thread a core, up to 4", 0, 1024)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Settings":
        for name in given:
            if name not in FIELDS:
                close = difflib.get_close_matches(name, [*FIELDS, *game_options.NAMES], n=1)
                hint = f"did you mean {close[0]!r}?" if close else "see `onze train --help`"
                raise OnzeError(f"unknown setting {name!r}; {hint}")
        settings = cls(**{name: _checked(FIELDS[name], value) for name, value in given.items()})
        one_of(settings.observation, "observation", tuple(KINDS))
        whole_number(settings.rollout_size, "num_envs times rollout_steps", 2, MAX_ROLLOUT)
        whole_number(settings.batch_size, "batch_size", 2, settings.rollout_size)
        return settings

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"hidden": list(self.hidden)}

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def checkpoint_steps(self) -> set[int]:
        rollouts, count = self.total_steps // self.rollout_size, self.checkpoints
        return {-(-rollouts * part // count) * self.rollout_size for part in range(1, count + 1)}

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to whole rollouts."""
        return -(-self.steps // self.rollout_size) * self.rollout_size


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def _checked(field: "dataclasses.Field[Any]", value: Any) -> Any:
    name, lowest, highest = field.name, field.metadata["lowest"], field.metadata["highest"]
    if field.type is int:
        is_whole = isinstance(value, float) and value.is_integer()  # such as 5e6
        return whole_number(int(value) if is_whole else value, name, lowest, highest)
    if field.type is float:
        top = MAX_NUMBER if highest is None else highest
        if type(value) not in (int, float) or not lowest <= value <= top:
            raise OnzeError(f"{name} must be a number from {lowest} to {top:g}, not {value!r:.80}")
        return float(value)
    if field.type in (str, bool):
        if type(value) is not field.type:
            kind = "text" if field.type is str else "true or false"
            raise OnzeError(f"{name} must be {kind}, not {value!r:.80}")
        return value
    if not isinstance(value, list | tuple) or not 1 <= len(value) <= MAX_DEPTH:
        raise OnzeError(f"{name} must be a list of 1 to {MAX_DEPTH} widths, not {value!r:.80}")
    return tuple(whole_number(width, f"a width in {name}", 1, MAX_WIDTH) for width in value)


def read_toml(path: Path) -> dict[str, Any]:
    """Settings and game options by name. Tables only group them."""
    try:
        content = tomllib.loads(read_text(path, "settings file", MEGABYTE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OnzeError(f"settings file {path} is not TOML: {error}") from None
    found: dict[str, Any] = {}
    for heading, entry in content.items():
        for key, value in (entry if isinstance(entry, dict) else {heading: entry}).items():
            name = key.lower().replace("-", "_")
            if name in found:
                raise OnzeError(f"settings file {path} sets {name} twice")
            is_keyword = name in (*game_options.CHOICES, "observation", "device")
            found[name] = value.lower() if is_keyword and isinstance(value, str) else value
    return found
