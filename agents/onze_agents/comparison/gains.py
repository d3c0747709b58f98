"""The exploitability of a comparison's policies: what it refuses, its plans and its jobs."""

import dataclasses
import sys

from onze.core.errors import OnzeError
from onze_agents.comparison.entrants import Entrants
from onze_agents.comparison.request import Request
from onze_agents.evaluation.exploitability import (
    Exploitability,
    ExploitabilityPlan,
    no_leaks,
    plan_exploitability,
)
from onze_agents.policies.identity import identify


class Gains:
    """Making one checks the arguments, `plan` sizes the jobs, and `measure` does them."""

    def __init__(self, request: Request, entrants: Entrants) -> None:
        self._request, self._entrants = request, entrants
        self._plans: dict[str, ExploitabilityPlan] = {}
        refuse_if, state_file = request.refuse_if, request.state_file
        if not request.exploitability:
            refuse_if(request.method != "auto", "`method` needs `exploitability`")
            refuse_if(request.samples is not None, "`samples` needs `exploitability`")
            refuse_if(request.rough, "`rough` needs `exploitability`")
            refuse_if(state_file, "`state_file` needs `exploitability`")
            refuse_if("leaks" in request.saves, "saving leaks needs `exploitability`")
        refuse_if(state_file and request.method != "exact", "`state_file` needs `method` exact")
        is_shared = state_file and len(entrants.names) > 1
        refuse_if(is_shared, "`state_file` holds one policy's progress; omit it")
        # Now, before any question has filled a policy's caches.
        measured = entrants.names if request.exploitability else []
        self._identities = {name: identify(entrants.policies[name]) for name in measured}

    def plan(self) -> None:
        request, options = self._request, self._entrants.options
        if not request.exploitability:
            return
        self._plans = {name: self._plan_for(name) for name in self._entrants.names}
        methods = sorted({plan.method for plan in self._plans.values()})
        if "leaks" in request.saves and methods == ["lower_bound"]:
            raise OnzeError(f"there would be no leaks to save: {no_leaks(options)}")
        request.refuse_if(
            request.over_seeds and len(methods) > 1,
            f"the runs would be measured by the methods {' and '.join(methods)}, whose figures "
            "cannot be averaged or compared; choose one with `method`",
        )
        if request.progress and "lower_bound" in methods:
            print(f"onze: {no_leaks(options)}", file=sys.stderr)

    def _plan_for(self, name: str) -> ExploitabilityPlan:
        request, entrants = self._request, self._entrants
        try:
            return plan_exploitability(
                entrants.policies[name],
                entrants.options,
                request.method,
                samples=request.samples,
                max_hours=request.hours,
                rough=request.rough,
                identity=self._identities[name],
            )
        except OnzeError as error:
            raise OnzeError(f"for {name}, {error}") from None

    def measure(self) -> dict[str, Exploitability]:
        request, results = self._request, {}
        for name, plan in self._plans.items():
            execution = request.execution
            if request.any_cores:
                execution = dataclasses.replace(execution, workers=plan.workers)
            results[name] = plan.run(request.seed, execution, request.state_file)
            if request.progress and len(results) < len(self._plans):  # so that a stop keeps it
                print(f"Exploitability of {name}: {results[name]}", file=sys.stderr)
        return results
