"""Policies, checkpoints and run folders for the tests of evaluation."""

import os
import signal
from pathlib import Path

import numpy as np

import onze
import onze_agents
from onze.core.observations import observation_size
from onze.core.options import Options
from onze_agents.cli import main
from onze_agents.policies.network import NetworkPolicy
from onze_agents.storage.checkpoint import write_checkpoint
from onze_agents.storage.run_folder import RunFolder

DATA = Path(__file__).parents[1] / "data"


class Blend:
    """Plays as `counter` with probability `skill`, and otherwise at random."""

    def __init__(self, skill=0.5, **options):
        self._skill, self._counter = skill, onze_agents.load("counter", **options)
        self.observation = self._counter.observation

    def __call__(self, observations, masks):
        uniform = masks / masks.sum(axis=1, keepdims=True)
        return self._skill * self._counter(observations, masks) + (1 - self._skill) * uniform


class Doubtful(Blend):
    figure_warnings = ("its <normaliser> is missing",)


class DrawsItself:
    """Plays as `random` does, but draws its moves instead of giving their probabilities."""

    observation = "features"

    def __init__(self, **options):
        self._generator = np.random.default_rng(0)

    def __call__(self, observations, masks):
        return np.eye(63)[onze.sample_actions(masks, self._generator)]


class Mumbler:
    """A costly random policy, whose reply is invalid whenever it has exactly two legal moves."""

    observation = "features"
    calls_are_costly = True

    def __init__(self, **options):
        self.invalid_replies = self.rows_asked = 0
        self.last_invalid = np.zeros(0, bool)

    def __call__(self, observations, masks):
        self.last_invalid = masks.sum(axis=1) == 2
        self.invalid_replies += int(self.last_invalid.sum())
        self.rows_asked += len(masks)
        return masks / masks.sum(axis=1, keepdims=True)


class Fragile:
    """Plays at random, but raises or moves illegally when it holds a 7 and is behind."""

    observation = "features"

    def __init__(self, how, costly=False):
        self._how, self.calls_are_costly = how, costly
        self._layout = onze.observation_layout()

    def fails_on(self, observations):
        own, other = observations[:, self._layout["points_needed"]][:, :2].T
        return (observations[:, self._layout["hand"]][:, 6] > 0) & (own > other)

    def __call__(self, observations, masks):
        fails = self.fails_on(observations)
        if self._how == "raises" and fails.any():
            raise KeyError("seven")
        weights = np.where(fails[:, None], ~masks, masks)
        return weights / weights.sum(axis=1, keepdims=True)


class DiesOnce:
    """Plays as `policy`, but the first worker to get far enough kills itself and leaves a note."""

    def __init__(self, policy, note, after_calls=3):
        self.observation = policy.observation
        self._policy, self._note, self._calls_left = policy, Path(note), after_calls
        self._parent = os.getpid()

    def __call__(self, observations, masks):
        if os.getpid() != self._parent:
            self._calls_left -= 1
            if self._calls_left < 0 and not self._note.exists():
                self._note.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return self._policy(observations, masks)


def network(seed=0, observation="features", **options):
    game = Options.parse(options)
    generator = np.random.default_rng(seed)
    widths = [(16, observation_size(observation, game)), (63, 16)]
    layers = [
        (generator.normal(0, 0.3, shape), generator.normal(0, 1, shape[0])) for shape in widths
    ]
    return NetworkPolicy(layers, "relu", observation, game)


def saved_network(path, seed=0, **options):
    write_checkpoint(path, network(seed, **options).to_checkpoint())
    return path


def saved_run(folder, seed=0, steps=(100, 2000), settings=None, algorithm="onze-ppo", **options):
    run = RunFolder(folder)
    run.describe(
        {
            "algorithm": algorithm,
            "options": Options.parse(options).as_dict(),
            "settings": {"seed": seed, "entropy": 0.02} | (settings or {}),
            "command": ["onze", "train", "--seed", str(seed)],
            "versions": {"torch": "2.13.0"},
        }
    )
    for count in steps:
        saved_network(run.checkpoint_file(count), seed + count, **options)
    score = {"win_rate": 0.6, "interval": [0.58, 0.62], "games": 2000}
    gap = {"value": 0.3, "interval": [0.25, 0.35], "kind": "estimate"}
    run.write_progress(
        [
            {"steps": n, "seconds": 1, "against": {"random": score}, "exploitability": gap}
            for n in (0, *steps)
        ]
    )
    return run


def some_decisions(observation="features", **options):
    step = onze.GameBatch(64, observation=observation, **options).reset()
    return step.observations, step.masks


def write_bot(folder, end):
    """A module `edited_bot`, whose `Bot` takes the "first" or the "last" legal action."""
    order = {"first": "1", "last": "-1"}[end]  # of unequal lengths, so no stale .pyc is taken
    Path(folder, "edited_bot.py").write_text(
        "import numpy as np\n"
        "class Bot:\n"
        "    observation = 'features'\n"
        "    def __call__(self, observations, masks):\n"
        f"        return np.eye(63)[::{order}][masks[:, ::{order}].argmax(axis=1)]\n"
    )


def onze_evaluate(*words):
    return main(["evaluate", *map(str, words)])
