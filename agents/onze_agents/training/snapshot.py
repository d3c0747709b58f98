"""All that a learner needs to go on as if it had never stopped, as a checkpoint."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from onze.core.errors import OnzeError
from onze_agents.storage.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from onze_agents.training.learner import Learner
from onze_agents.training.stored_games import fill_games, games_by_name, version_1_by_name

VERSION = 2  # version 1 held the games as raw bytes
KIND = "resume"
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Progress(NamedTuple):
    seconds: float  # spent training, without evaluations
    rows: list[dict[str, Any]]  # of the run's progress log


def save(path: Path, learner: Learner, progress: Progress) -> None:
    policy = learner.policy
    tensors = {f"policy.{name}": tensor for name, tensor in policy.state_dict().items()}
    for index, state in policy.optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{name}": state[name] for name in _MOMENTS}
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    arrays |= games_by_name(learner.collector.game_array.games) | {"inputs": policy.view.inputs}
    header = {"version": VERSION, "kind": KIND, "steps": learner.num_timesteps} | progress._asdict()
    write_checkpoint(path, Checkpoint(header, arrays))


def restore(path: Path, learner: Learner) -> Progress:
    header, arrays = read_checkpoint(path, VERSION)
    policy = learner.policy
    try:
        if header["kind"] != KIND or not np.array_equal(arrays["inputs"], policy.view.inputs):
            raise ValueError("it belongs to something else")
        policy.load_state_dict(
            {name: torch.tensor(arrays[f"policy.{name}"]) for name in policy.state_dict()}
        )
        optimizer = policy.optimizer.state_dict()
        optimizer["state"] = {
            index: {name: torch.tensor(arrays[f"optimizer.{index}.{name}"]) for name in _MOMENTS}
            for index in optimizer["param_groups"][0]["params"]
        }
        policy.optimizer.load_state_dict(optimizer)
        if header["version"] == 1:
            arrays |= version_1_by_name(arrays["games"])
        fill_games(learner.collector.game_array.games, arrays)
        learner.num_timesteps = int(header["steps"])
        return Progress(float(header["seconds"]), list(header["rows"]))
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise OnzeError(f"{path} does not fit this run's settings: {cause:.200}") from None
