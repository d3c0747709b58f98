"""A run as its user sees it, and a run folder for any training loop. This needs no torch."""

import json
import math
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat, Unpack

from onze.core.errors import OnzeError
from onze.core.files import write_atomically
from onze.core.observations import ObservationKind
from onze.core.options import GameOptions, Options
from onze.core.policy import Policy, warnings_of
from onze.core.streams import MONITORING_SEED
from onze.core.user_input import read_integer, read_number, read_path, read_switch
from onze_agents.evaluation.evaluate import evaluate
from onze_agents.evaluation.exploitability import exploitability
from onze_agents.loading.load import load, resolve
from onze_agents.loading.onnx_export import save
from onze_agents.loading.onnx_policy import OnnxPolicy
from onze_agents.loading.specs import split_spec
from onze_agents.loading.stored import stored_file, write_copy
from onze_agents.storage.checkpoint import SUFFIX
from onze_agents.storage.run_folder import (
    ONNX_SUFFIX,
    LoggedExploitability,
    LoggedWinRate,
    Progress,
    RunFolder,
)
from onze_agents.training.settings import MAX_NUMBER, MAX_STEPS, Settings, read_setting

if TYPE_CHECKING:
    import torch
    from sb3_contrib import MaskablePPO


class Run:
    """A training run in its folder: checkpoints, settings and a log of progress.

    `train` returns one, `Run(folder)` opens one, and `Run.create` starts one for a training loop
    of your own. It stands for its folder wherever a policy or a path is taken, as in
    `compare([run])`.

    Args:
        folder: A folder that holds a run.
        progress: Whether a long evaluation in `add` shows a progress bar.
    """

    def __init__(self, folder: str | os.PathLike[str], *, progress: bool = True) -> None:
        self._files = RunFolder(read_path(folder, "folder"))
        self._files.description()
        self._show_progress = read_switch(progress, "progress")
        self._training_since = time.monotonic()

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        algorithm: str = "mine",
        seed: int = 0,
        observation: ObservationKind = "features",
        *,
        settings: Mapping[str, object] | None = None,
        eval_games: int = Settings.eval_games,
        log_exploitability: bool = False,
        overwrite: bool = False,
        progress: bool = True,
        **options: Unpack[GameOptions],
    ) -> "Run":
        """Start a run folder for a training loop of your own, which fills it with `add`.

        Args:
            folder: Where the run is kept.
            algorithm: The name of your algorithm, as tables and reports will show it.
            seed: The seed that your loop uses. It is only recorded.
            observation: The kind of observation that your network reads.
            settings: Your hyperparameters: numbers, text, paths and arrays, in any mappings and
                sequences. Runs that agree in these, in the algorithm and in the options form one
                group of seeds.
            eval_games: How many games each checkpoint plays against `random` and against
                `counter`, for the run's curves. With 0 it plays none.
            log_exploitability: Whether to measure each checkpoint's exploitability too.
            overwrite: Replace the run in `folder`. Files that are not its own are left alone.
            progress: Whether a long evaluation in `add` shows a progress bar.
            **options: The options of the game that you train on.

        Example:
            >>> import onze_agents
            >>> run = onze_agents.Run.create("runs/mine", "dqn", settings={"lr": 0.001})
            >>> run.algorithm, run.settings["lr"], run.progress
            ('dqn', 0.001, [])
        """
        if not isinstance(algorithm, str) or not algorithm.strip():
            raise OnzeError(f"algorithm must be a name, not {algorithm!r:.80}")
        common = {
            "seed": read_integer(seed, "seed", 0),
            "observation": read_setting("observation", observation),
            "eval_games": read_setting("eval_games", eval_games),
            "log_exploitability": read_setting("log_exploitability", log_exploitability),
        }
        game = Options.parse(options)
        remembers_rounds = common["observation"] == "match_history" and game.episode == "match"
        if common["log_exploitability"] and remembers_rounds:
            raise OnzeError(
                "a policy that reads 'match_history' has no exploitability over a match; "
                "leave log_exploitability off"
            )
        description = {
            "algorithm": algorithm,
            "own_loop": True,
            "command": [],
            "options": game.as_dict(),
            "settings": _merged_settings(common, settings or {}),
        }
        files = RunFolder(read_path(folder, "folder"))
        overwrite, progress = read_switch(overwrite, "overwrite"), read_switch(progress, "progress")
        files.check_free(overwrite)
        with files.locked():
            files.start(description, overwrite)
        return cls(files.folder, progress=progress)

    def add(
        self,
        network: "torch.nn.Module | MaskablePPO | str | os.PathLike[str]",
        steps: int,
        *,
        decisions: int | None = None,
        cpu_seconds: float | None = None,
        **metrics: SupportsFloat,
    ) -> Progress:
        """Store a checkpoint of your own loop, evaluate it, and log a row of progress.

        Add the untrained network at step 0 to make the curves start there. After a restart, open
        the run with `Run(folder)` and go on adding.

        Args:
            network: A torch module or a MaskablePPO model, as `save` takes them, or the path of a
                checkpoint, an ONNX file or a MaskablePPO zip, which may end in ?statistics=,
                ?output= or ?observation=. It is copied as it is now.
            steps: How long it has trained. This must be more than at the last call.
            decisions: How many moves the engine has played for your training so far: those of all
                seats, and any that you tried on copies of a game. The benchmark needs this count.
                If it is left out, the row has None.
            cpu_seconds: The processor time of your training so far, without the calls of `add`.
                `time.process_time` measures it. If it is left out, the row has None.
            **metrics: Your own figures, such as a loss, each one number.

        Returns:
            The new row, with the checkpoint's win rates.

        Raises:
            OnzeError: If the network cannot be stored, reads another observation or was made for
                another game; if `steps` has not grown, or another total has fallen; or if `train`
                made the run. The run is then unchanged.
        """
        description, rows = self._files.description(), self.progress
        if not description.get("own_loop"):
            raise OnzeError(f"`train` made the run {self.folder}; start yours with `Run.create`")
        steps = read_integer(steps, "steps", 0, MAX_STEPS)
        if decisions is not None:
            decisions = read_integer(decisions, "decisions", 0)
        if cpu_seconds is not None:
            cpu_seconds = read_number(cpu_seconds, "cpu_seconds", 0, MAX_NUMBER)
        seconds = time.monotonic() - self._training_since + (rows[-1]["seconds"] if rows else 0)
        row = new_progress(steps, decisions, seconds, cpu_seconds, metrics)
        options, settings = Options.parse(description["options"]), description["settings"]
        observation, games, with_exploitability = (
            read_setting(name, settings.get(name))
            for name in ("observation", "eval_games", "log_exploitability")
        )
        with self._files.locked(), tempfile.TemporaryDirectory() as scratch:
            rows = self.progress
            # A kill can leave a checkpoint without its row. That step may be added again.
            stored = self.checkpoints
            least = max([rows[-1]["steps"] + 1 if rows else 0, *stored])
            if steps < least:
                raise OnzeError(
                    f"steps must be at least {least:,}, to follow what run {self.folder} already "
                    f"holds, not {steps:,}"
                )
            _check_totals(row, rows)
            file = _as_checkpoint(network, Path(scratch), observation, options)
            policy = load(file, **options.as_dict())
            add_evaluation(row, policy, options, games, with_exploitability, self._show_progress)
            checkpoint = self._files.checkpoint_file(steps, file.suffix)
            write_atomically(checkpoint, file.read_bytes())
            if stored.get(steps, checkpoint) != checkpoint:
                stored[steps].unlink()
            self._files.write_progress([*rows, row])
        self._training_since = time.monotonic()
        return row

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def folder(self) -> Path:
        """The run's folder. It is still this run's after `os.chdir`."""
        return self._files.folder

    @property
    def policy(self) -> Policy:
        """The policy of the last checkpoint, read from its file. It plays without torch."""
        return load(self.folder)

    @property
    def progress(self) -> list[Progress]:
        """A row for each checkpoint, after one at step 0 if the untrained policy was evaluated."""
        return self._files.progress()

    @property
    def checkpoints(self) -> dict[int, Path]:
        """Each checkpoint's file by its steps, oldest first."""
        return self._files.checkpoints()

    @property
    def algorithm(self) -> str:
        """The name of the algorithm that trained it."""
        return str(self._files.description()["algorithm"])

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting that it was trained with."""
        return dict(self._files.description()["settings"])

    @property
    def options(self) -> dict[str, Any]:
        """Every option of the game that it was trained on."""
        return dict(self._files.description()["options"])


def new_progress(
    steps: int,
    decisions: int | None,
    seconds: float,
    cpu_seconds: float | None,
    metrics: Mapping[str, SupportsFloat],
) -> Progress:
    """A row that waits for its evaluation."""
    numbers = {name: _plain_number(value, name) for name, value in metrics.items()}
    return Progress(
        steps=steps,
        decisions=decisions,
        seconds=round(seconds, 1),
        cpu_seconds=None if cpu_seconds is None else round(cpu_seconds, 3),
        against={},
        metrics=numbers,
    )


def _plain_number(value: SupportsFloat, name: str) -> float | None:
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise OnzeError(f"the metric {name} must be one number, not {value!r:.80}") from None
    return number if math.isfinite(number) else None  # JSON has no NaN


def add_evaluation(
    progress: Progress,
    policy: Policy,
    options: Options,
    games: int,
    with_exploitability: bool,
    show_progress: bool,
) -> None:
    """A point of the run's curves. All checkpoints meet the same deals, which none trained on."""
    game = options.as_dict()
    if games:
        for name in ("random", "counter"):
            result = evaluate(policy, name, games, MONITORING_SEED, progress=show_progress, **game)
            progress["against"][name] = LoggedWinRate(
                win_rate=result.win_rate, interval=list(result.interval), games=result.games
            )
    if with_exploitability:
        gap = exploitability(
            policy, seed=MONITORING_SEED, progress=show_progress, rough=True, **game
        )
        progress["exploitability"] = LoggedExploitability(
            value=gap.value, interval=list(gap.interval), kind=gap.kind
        )


def _check_totals(row: Progress, earlier: list[Progress]) -> None:
    """A count that began again after a restart would fold the run's curve back on itself."""
    for name in ("decisions", "cpu_seconds"):
        total, reached = row[name], max((old[name] or 0 for old in earlier), default=0)
        if total is not None and total < reached:
            raise OnzeError(
                f"{name} is the total since the run began, so it must be at least {reached:,}, "
                f"not {total:,}"
            )


def _merged_settings(common: dict[str, Any], own: Mapping[str, object]) -> dict[str, Any]:
    """As JSON will give them back."""
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(own), default=_json_form))
    except (TypeError, ValueError, RecursionError) as error:
        raise OnzeError(f"settings must be a mapping that JSON can hold: {error}") from None
    for name, value in common.items():
        if plain.get(name, value) != value:
            raise OnzeError(
                f"settings has {name}={plain[name]!r:.80}, but the argument {name} is {value!r}"
            )
    return plain | common


def _json_form(value: Any) -> Any:
    """Runs are grouped by their settings, and an object's text need not tell what it is."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's values
        return value.tolist()
    raise TypeError(f"it cannot hold {value!r:.80}, so give a name or a number in its place")


def _as_checkpoint(network: Any, scratch: Path, observation: Any, options: Options) -> Path:
    """A file in `scratch` that plays as the network does, with the suffix of its format."""
    onnx, safetensors = scratch / f"network{ONNX_SUFFIX}", scratch / f"network{SUFFIX}"
    if not isinstance(network, str | os.PathLike):
        save(network, onnx, observation, **options.as_dict())
        return onnx

    name, source = os.fsdecode(network), stored_file(network)
    if source is None:
        raise OnzeError(f"checkpoint {name} does not exist")
    _, parameters = split_spec(name)
    for switch in ("transfer", "deterministic"):
        if parameters.take_switch(switch):
            raise OnzeError(f"a run's checkpoint must play without ?{switch}=; leave it out")
    [policy], _ = resolve([network], options.as_dict())
    if policy.observation != observation:
        raise OnzeError(f"{name} reads {policy.observation!r}, and the run {observation!r}")
    if warnings := warnings_of(policy):  # a row of progress could not carry them
        raise OnzeError(
            f"{name} may not play as it was trained, so add the live model: {warnings[0]}"
        )
    copy = onnx if isinstance(policy, OnnxPolicy) else safetensors
    write_copy(policy, source, copy)
    return copy
