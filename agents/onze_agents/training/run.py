"""A run as its user sees it, and a run folder for any training loop. This needs no torch."""

import contextlib
import json
import math
import os
import tempfile
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat, Unpack

from onze.core.errors import MissingExtraError, OnzeError, OnzeWarning
from onze.core.files import write_atomically
from onze.core.observations import ObservationKind
from onze.core.options import GameOptions, Options
from onze.core.policy import Policy, is_costly, warnings_of
from onze.core.streams import MONITORING_SEED
from onze.core.torch_modules import ModulePolicy, is_torch_module
from onze.core.user_input import read_integer, read_number, read_path, read_switch
from onze.integrations.sb3_policy import ModelPolicy
from onze_agents.best_response.walk import is_small
from onze_agents.evaluation.evaluate import evaluate
from onze_agents.evaluation.exploitability import (
    Exploitability,
    exploitability,
    plan_exploitability,
)
from onze_agents.evaluation.games import name_of
from onze_agents.loading.load import load, resolve
from onze_agents.loading.onnx_policy import OnnxPolicy
from onze_agents.loading.specs import Spec
from onze_agents.loading.stored import as_checkpoint, as_onnx
from onze_agents.policies.network import NetworkPolicy
from onze_agents.populations.population import remembers_rounds
from onze_agents.storage.checkpoint import SUFFIX, write_checkpoint
from onze_agents.storage.run_folder import (
    ONNX_SUFFIX,
    LoggedExploitability,
    LoggedWinRate,
    Progress,
    RunFolder,
)
from onze_agents.training.settings import MAX_NUMBER, MAX_STEPS, Settings, read_setting
from onze_agents.workers.execution import Execution

if TYPE_CHECKING:
    import torch

_ONNX_KINDS = (OnnxPolicy, ModelPolicy, ModulePolicy)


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
        network: "torch.nn.Module | Spec",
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
            network: A torch module, as `save` takes it, or anything that `load` takes, such as a
                MaskablePPO model, a path or a `Mixture`. It is stored as it is now. One that cannot
                be stored, such as a bot in Python, is measured now, with its exploitability, and
                only its figures are kept.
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
            OnzeError: If the network fails, reads another observation or was made for another
                game; if `steps` has not grown, or another total has fallen; or if `train` made the
                run. The run is then unchanged.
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
            policy, file = _policy_to_add(network, observation, options), None
            try:
                file = _stored(policy, Path(scratch), options)
            except MissingExtraError:
                raise
            except OnzeError as cause:
                row["not_stored"] = str(cause)
                _add_lasting_exploitability(row, policy, options, self._show_progress)
                message = f"the run keeps only this policy's figures: {cause}"
                warnings.warn(message, OnzeWarning, stacklevel=2)
            policy = load(file, **options.as_dict()) if file else policy
            with_exploitability &= "exploitability" not in row
            add_evaluation(row, policy, options, games, with_exploitability, self._show_progress)
            checkpoint = None
            if file:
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
        progress["exploitability"] = _logged(gap)


def _add_lasting_exploitability(
    progress: Progress, policy: Policy, options: Options, show_progress: bool
) -> None:
    """For a policy that cannot be measured later: exact where the benchmark would ask for that."""
    if is_costly(policy) or remembers_rounds(policy, options):
        return
    plan = plan_exploitability(policy, options, rough=True)
    if plan.method != "exact" and (is_small(options) or options.variant == "round"):
        with contextlib.suppress(OnzeError):  # it would take too long
            plan = plan_exploitability(policy, options, "exact", identity=plan.identity)
    gap = plan.run(MONITORING_SEED, Execution(progress=show_progress))
    progress["exploitability"] = _logged(gap)


def _logged(gap: Exploitability) -> LoggedExploitability:
    return LoggedExploitability(value=gap.value, interval=list(gap.interval), kind=gap.kind)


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


def _policy_to_add(network: Any, observation: str, options: Options) -> Policy:
    if is_torch_module(network) and not hasattr(network, "observation"):
        network = ModulePolicy(network, observation)
    [policy], _ = resolve([network], options.as_dict())
    name = name_of(network)
    if isinstance(policy, (NetworkPolicy, *_ONNX_KINDS)) and policy.observation != observation:
        raise OnzeError(f"{name} reads {policy.observation!r}, and the run {observation!r}")
    if cautions := warnings_of(policy):
        raise OnzeError(
            f"{name} has a warning, which a row of progress could not carry; if it is a zip, add "
            f"the live model: {cautions[0]}"
        )
    return policy


def _stored(policy: Policy, scratch: Path, options: Options) -> Path:
    """A file in `scratch` that plays as the policy does, with the suffix of its format."""
    if isinstance(policy, _ONNX_KINDS):
        file = scratch / f"policy{ONNX_SUFFIX}"
        file.write_bytes(as_onnx(policy, options))
    else:
        file = scratch / f"policy{SUFFIX}"
        write_checkpoint(file, as_checkpoint(policy, options))
    return file
