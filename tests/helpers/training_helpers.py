"""Runs that take a moment, for the tests of training."""

import onze_agents
from onze_agents.cli import main
from onze_agents.storage.checkpoint import read_checkpoint
from onze_agents.storage.run_folder import RunFolder

TINY = {
    "num_envs": 32,
    "rollout_steps": 8,
    "batch_size": 128,
    "hidden": 16,
    "device": "cpu",
    "steps": 1024,
    "eval_games": 0,
}
SIX_CARDS = {"episode": "round", "deck": [1, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1]}


def tiny_run(out, callback=None, **settings):
    return onze_agents.train(out, callback, progress=False, **(TINY | settings))


def resume(out, **settings):
    return onze_agents.train(out, resume=True, progress=False, **settings)


def stop_at(steps):
    return lambda progress: progress["steps"] < steps


def tiny_words(out, flags=""):
    tiny = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    return ["train", "--out", str(out), *tiny, *flags.split()]


def onze_train(out, flags=""):
    return main(tiny_words(out, flags))


def weights(out):
    tensors = read_checkpoint(RunFolder(onze_agents.Run(out).folder).last_checkpoint()).tensors
    return b"".join(tensors[name].tobytes() for name in sorted(tensors))


def files(out):
    paths = [path for path in out.rglob("*") if path.is_file() and path.name != ".lock"]
    return {path: path.read_bytes() for path in paths}


def complaint(capsys):
    error = capsys.readouterr().err
    assert "Traceback" not in error
    return error.splitlines()[-1]
