"""The reference curves that come with Onze. `benchmarks/reference_curves.py` makes their files."""

import dataclasses
import json
from pathlib import Path

from onze.core.errors import OnzeError
from onze.core.options import VARIANTS, Variant
from onze.core.user_input import read_choice
from onze.core.words import joined
from onze_agents.comparison.curves import Curve, mean_curve

VERSION = 1
FOLDER = Path(__file__).parent / "reference_curves"
# By variant, in the order in which they are shown.
ALGORITHMS: dict[Variant, tuple[str, ...]] = {
    "small": ("onze-ppo", "maskable-ppo", "mmd", "nfsp"),
    "round": ("onze-ppo", "maskable-ppo"),
}
VARIANTS_IN_WORDS = f"the variants {joined([repr(variant) for variant in ALGORITHMS])}"


def reference_curves(variant: Variant) -> tuple[Curve, ...]:
    """The curves of exact exploitability that come with Onze, to draw your own against.

    Args:
        variant: The variant, which must be "small" or "round".

    Returns:
        A `Curve` for each reference algorithm.

    Raises:
        OnzeError: If that variant has none.

    Example:
        >>> import onze_agents
        >>> [(curve.name, len(curve.seeds)) for curve in onze_agents.reference_curves("small")]
        [('onze-ppo', 5), ('maskable-ppo', 5), ('mmd', 5), ('nfsp', 5)]
    """
    variant = read_choice(variant, "variant", tuple(VARIANTS))
    if variant not in ALGORITHMS:
        raise OnzeError(f"there are reference curves for {VARIANTS_IN_WORDS}, not {variant!r}")
    return tuple(read_curve(curve_file(variant, algorithm)) for algorithm in ALGORITHMS[variant])


def curve_file(variant: Variant, algorithm: str) -> Path:
    return FOLDER / f"{variant}-{algorithm}.json"


def read_curve(file: Path) -> Curve:
    stored = json.loads(file.read_bytes())
    runs = {run["seed"]: run["checkpoints"] for run in stored["runs"]}
    return dataclasses.replace(
        mean_curve(stored["algorithm"], runs),
        is_reference=True,
        command=stored["command"],
        machine=stored["machine"],
    )
