"""A comparison's runs as curves, beside the reference curves of their variant."""

from collections.abc import Mapping

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze.core.policy import Deterministic
from onze_agents.comparison import reference
from onze_agents.comparison.curves import Curve, mean_curve
from onze_agents.comparison.entrants import Entrants
from onze_agents.comparison.request import Request
from onze_agents.comparison.scoring import Scoring, logged_checkpoints
from onze_agents.evaluation.seed_groups import RunEntry, SeedGroup, any_seed_groups
from onze_agents.storage.run_folder import RunFolder
from onze_agents.workers.execution import Execution


class Benchmarking:
    """Making one refuses what cannot be done, and `curves` does the work."""

    def __init__(self, request: Request, entrants: Entrants) -> None:
        flag, runs = request.spelled("reference"), entrants.source_runs(with_opponents=False)
        if not runs:
            raise OnzeError(f"{flag} draws the curves of run folders, and none was given")
        if any(isinstance(entrants.policies[name], Deterministic) for name in entrants.names):
            raise OnzeError(f"{flag} scores a run with its randomness, so leave out deterministic")
        variant = entrants.options.variant
        if variant not in reference.ALGORITHMS:
            raise OnzeError(
                f"{flag} is for {reference.VARIANTS_IN_WORDS}, and this is another game"
            )
        for name, run in runs.items():
            if Options.parse(run.description()["options"]) != entrants.options:
                raise OnzeError(
                    f"{flag} needs runs that were trained on {variant!r}, unlike {name}"
                )
        self._references = reference.reference_curves(variant)
        self._groups = _groups(runs)
        checkpoints = {name: logged_checkpoints(name, run) for name, run in runs.items()}
        self._scoring = Scoring(checkpoints, entrants.options, request.hours)

    def curves(self, execution: Execution, *, any_cores: bool) -> tuple[Curve, ...]:
        scores = self._scoring.run(execution, any_cores=any_cores)
        own = [
            mean_curve(group.name, {seed: scores[name] for name, seed in group.seeds.items()})
            for group in self._groups
        ]
        return (*own, *self._references)


def _groups(runs: Mapping[str, RunFolder]) -> list[SeedGroup]:
    """The runs that differ only in their seed, and then each other run alone."""
    groups = any_seed_groups({name: RunEntry(run, {}) for name, run in runs.items()})
    alone = [
        SeedGroup(name, {name: run.description()["settings"].get("seed")})
        for name, run in runs.items()
        if not any(name in group.seeds for group in groups)
    ]
    return groups + alone
