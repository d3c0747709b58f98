"""Trains and scores the seeds of one reference curve, and prints it beside the one that is shipped.

After a stop, the same command keeps the seeds that are trained and the checkpoints that are scored.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import onze_agents
from onze.core.files import write_atomically
from onze.core.options import Options, Variant
from onze_agents.comparison import benchmark
from onze_agents.comparison.benchmark import SOLUTION, SOLVED, CheckpointScore, Scoring, mean_curve
from onze_agents.evaluation.exploitability import MAX_HOURS
from onze_agents.reporting.measurements import Curve
from onze_agents.storage.run_folder import RunFolder
from onze_agents.workers.execution import Execution

REPOSITORY = Path(__file__).parents[1]
SEEDS: dict[Variant, range] = {
    "small": range(1, 6),
    "round": range(1, 4),
    "small-3": range(1, 6),
    "small-4": range(1, 6),
}
_TRAIN = "train.py --device cpu --threads 1 --eval-games 0"
_SMALL = f"{_TRAIN} --variant small"
_ROUND = f"{_TRAIN} --variant round"
_THREE, _FOUR = (f"{_TRAIN} --variant small-{players} --checkpoints 4" for players in (3, 4))
_OURS = "--gae-lambda 0.9 --always-tried 0.1 --epochs 2 --learning-rate 0.005"
_MASKABLE = (
    "--algorithm maskable-ppo --learning-rate 0.01 --gae-lambda 0.3"
    " --entropy 0.2 --final-entropy 0.04"
)
# Each is run with `--seed` and `--out`. Its length keeps every seed within the budget.
COMMANDS: dict[Variant, dict[str, str]] = {
    "small": {
        "onze-ppo": f"{_SMALL} {_OURS} --final-entropy 0.015 --steps 5.5e6",
        "maskable-ppo": f"{_SMALL} {_MASKABLE} --steps 5.1e6",
        "mmd": "examples/magnetic_mirror_descent.py --updates 1220 --checkpoints 5 --magnet 0.12",
        "nfsp": "benchmarks/nfsp.py",
        "psro": "examples/psro.py --iterations 12 --updates 70 --games 4500",
    },
    "round": {  # scoring one checkpoint takes minutes, so these runs keep few
        "onze-ppo": (
            f"{_ROUND} --checkpoints 3 --hidden 192,192 --gae-lambda 0.6 --always-tried 0.4"
            " --learning-rate 0.003 --entropy 0.06 --final-entropy 0.005 --entropy-power 0.5"
            " --temperature 0.65 --bfloat16 --steps 7.4e6"
        ),
        "maskable-ppo": (
            f"{_ROUND} --checkpoints 4 --hidden 128,128 --epochs 2 --algorithm maskable-ppo"
            " --learning-rate 0.006 --gae-lambda 0.3 --entropy 0.1 --final-entropy 0.02"
            " --steps 5.1e6"
        ),
    },
    "small-3": {
        "onze-ppo": f"{_THREE} {_OURS} --final-entropy 0.02 --steps 3.5e6",
        "maskable-ppo": f"{_THREE} {_MASKABLE} --steps 3.25e6",
        "psro": "examples/psro.py --variant small-3 --updates 135 --games 2000 --checkpoints 2",
    },
    "small-4": {
        "onze-ppo": f"{_FOUR} {_OURS} --final-entropy 0.02 --steps 3.05e6",
        "maskable-ppo": f"{_FOUR} {_MASKABLE} --steps 2.55e6",
    },
}


def trained(variant: Variant, algorithm: str, seed: int, out: Path) -> RunFolder:
    """A run gets its name only when it is whole, and is kept only for the same command."""
    command = COMMANDS[variant][algorithm]
    folder = out.resolve() / f"{variant}-{algorithm}-{seed}"
    note = folder / "command.txt"
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        words = [sys.executable, *shlex.split(command), f"--seed={seed}", f"--out={unfinished}"]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(words, cwd=REPOSITORY, env=one_thread, check=True)
        (unfinished / note.name).write_text(command)
        unfinished.rename(folder)
    if not note.exists() or note.read_text() != command:
        sys.exit(f"{folder} was made by another command; delete it, or choose another --out")
    return RunFolder(folder)


def scored(variant: Variant, run: RunFolder, workers: int) -> list[CheckpointScore]:
    name = run.folder.name
    scoring = Scoring({name: run}, Options.parse({"variant": variant}), MAX_HOURS)
    return scoring.run(Execution(workers, progress=True), any_cores=False)[name]


def print_curve(title: str, curve: Curve) -> None:
    print(f"\n{title}, seeds {', '.join(map(str, curve.seeds))}")
    print(f"{'decisions':>12}{'CPU seconds':>13}{'exploitability':>16}  interval")
    for point in curve.points:
        low, high = point.interval
        costs = f"{point.decisions:>12,}{point.cpu_seconds or 0:>13.0f}"
        print(f"{costs}{point.exploitability:>16.4f}  {low:.4f} to {high:.4f}")


def solve(variant: Variant, out: Path, workers: int, ship: bool) -> None:
    """The solution is saved beside the runs, for cross-play."""
    solution = onze_agents.solve(variant=variant, workers=workers)
    solution.save(out / f"{variant}-{SOLUTION}.safetensors")
    content = {
        "version": benchmark.VERSION,
        "variant": variant,
        "command": f"onze solve --variant {variant}",
        "values": solution.values,
        "exploitability": solution.exploitability,
    }
    file, text = benchmark.curve_file(variant, SOLUTION), json.dumps(content, indent=1) + "\n"
    if ship:
        write_atomically(file, text)
    print(f"Measured now\n{text}\nShipped\n{file.read_text()}", end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=SEEDS)
    parser.add_argument("algorithm", choices=[*COMMANDS["small"], SOLUTION])
    parser.add_argument("--out", type=Path, default=Path("runs/reference"), help="holds the runs")
    parser.add_argument("--workers", type=int, default=1, help="the processes that score")
    parser.add_argument("--ship", metavar="PROCESSOR", help="replace the shipped curve by this one")
    arguments = parser.parse_args()
    variant, algorithm = arguments.variant, arguments.algorithm
    if algorithm == SOLUTION and variant in SOLVED:
        solve(variant, arguments.out, arguments.workers, bool(arguments.ship))
        return
    if algorithm not in COMMANDS[variant]:
        parser.error(f"{variant} has no reference curve for {algorithm}")

    runs = {seed: trained(variant, algorithm, seed, arguments.out) for seed in SEEDS[variant]}
    scores: dict[int | None, list[CheckpointScore]] = {
        seed: scored(variant, run, arguments.workers) for seed, run in runs.items()
    }
    file = benchmark.curve_file(variant, algorithm)
    if arguments.ship:
        versions = runs[1].description()["versions"].items()
        content = {
            "version": benchmark.VERSION,
            "variant": variant,
            "algorithm": algorithm,
            "command": f"python {COMMANDS[variant][algorithm]}",
            "machine": arguments.ship,
            "versions": {name: version for name, version in versions if name != "platform"},
            "runs": [{"seed": seed, "checkpoints": run} for seed, run in scores.items()],
        }
        write_atomically(file, json.dumps(content, indent=1) + "\n")
    print_curve("Measured now", mean_curve(algorithm, scores))
    print_curve("Shipped", benchmark.read_curve(file))


if __name__ == "__main__":
    main()
