"""What a comparison shows, in two or three sentences that claim no more than the intervals do."""

from collections.abc import Sequence

from onze.core.words import counted, joined
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.evaluation.intervals import ROUNDING, Interval, rounded_outwards
from onze_agents.reporting.measurements import (
    Curve,
    Difference,
    GroupDifference,
    MatchupResult,
    Measurements,
    SeedSummary,
    Standing,
    even_share,
)

_MOST_NAMED = 3  # in one list; more are counted


def verdict(measured: Measurements) -> str:
    sentences = [_on_strength(measured), _on_perfect_play(measured)]
    if not measured.results and not measured.group_differences:
        sentences.reverse()  # what was measured comes first
    if count := len(measured.warnings):
        sentences.append(f"Read these figures with the {counted(count, 'warning')} below")
    return " ".join(f"{sentence}." for sentence in sentences)


def _on_strength(measured: Measurements) -> str:
    if measured.group_differences:
        return _on_groups(measured.group_differences)
    if not measured.results:
        return "No games against other policies were played"
    rates = [summary for summary in measured.over_seeds if summary.measure == "win_rate"]
    if rates and measured.mode == "against":
        sentence = _on_one_group(min(rates, key=lambda summary: summary.mean))
    elif len(measured.policies) == 1:
        sentence = _on_one_policy(measured)
    else:
        sentence = _on_leader(measured)
    if measured.options["num_players"] > 2:
        sentence += f" (an even share is {even_share(measured):.1%})"
    return sentence


def _rate(value: float, interval: Sequence[float]) -> str:
    return f"{value:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def _proven_rate(value: float, bounds: Interval) -> str:
    if bounds[0] == bounds[1]:
        return f"{value:.3%}"
    return "between {:.3%} and {:.3%}".format(*rounded_outwards(bounds, 5))


def _games(measured: Measurements, count: int) -> str:
    if measured.exact:
        return "all rounds"
    return f"{count:,} {'matches' if measured.options['episode'] == 'match' else 'rounds'}"


def _some(names: Sequence[str], kind: str) -> str:
    return joined(names) if len(names) <= _MOST_NAMED else f"{len(names)} {kind}"


def _on_one_policy(measured: Measurements) -> str:
    even = even_share(measured)
    by_outcome: dict[str, list[str]] = {}
    for row in sorted(measured.results, key=lambda row: -row.win_rate):
        low, high = row.interval
        if low > even + ROUNDING:
            outcome = "beats"
        elif high < even - ROUNDING:
            outcome = "loses to"
        else:
            outcome = "cannot be told apart from"
        margin = 100 * max(row.win_rate - low, high - row.win_rate)
        rate = f"{row.win_rate:.1%} ± {margin:.1f}"
        if measured.exact:
            rate = _proven_rate(row.win_rate, row.interval)
        by_outcome.setdefault(outcome, []).append(f"{row.opponents[0]} (winning {rate})")
    *clauses, last = (
        f"{outcome} {_some(told, 'opponents')}" for outcome, told in by_outcome.items()
    )
    outcomes = ", ".join([*clauses, f"and {last}"]) if clauses else last
    games = _games(measured, measured.results[0].games)
    each = " against each opponent" if len(measured.results) > 1 else ""
    return f"In {games}{each}, {measured.policies[0]} {outcomes}"


def _hardest_opponent(results: Sequence[MatchupResult]) -> tuple[str, ...]:
    def total_win_rate(opponents: tuple[str, ...]) -> float:
        return sum(row.win_rate for row in results if row.opponents == opponents)

    return min(dict.fromkeys(row.opponents for row in results), key=total_win_rate)


def _on_leader(measured: Measurements) -> str:
    rows: Sequence[Standing | MatchupResult] = measured.standings or measured.results
    opening, differences = f"Of {len(measured.policies)} policies", measured.differences
    if measured.mode == "against":
        hardest = _hardest_opponent(measured.results)
        rows = [row for row in measured.results if row.opponents == hardest]
        differences = tuple(row for row in differences if row.opponents == hardest)
        opening = f"Against {hardest[0]}"
        if len(rows) < len(measured.results):
            opening += ", the hardest opponent here"
    best = max(rows, key=lambda row: row.win_rate)
    cycles = ", but some results go round in a circle" if measured.cycles else ""
    rate = (_proven_rate if measured.exact else _rate)(best.win_rate, best.interval)
    return (
        f"{opening}, {best.policy} does best, winning {rate} of {_games(measured, best.games)}; "
        f"{_lead(best.policy, differences, measured.exact)}{cycles}"
    )


def _lead(leader: str, differences: Sequence[Difference], exact: bool) -> str:
    own = [row for row in differences if leader in (row.policy, row.other)]
    close = [row.other if row.policy == leader else row.policy for row in own if not row.real]
    if close:
        doubt = "it has no proven lead" if exact else "luck could explain its lead"
        return f"{doubt} over {_some(close, 'of the others')}"
    return f"it is clearly ahead of {own[0].other if len(own) == 1 else 'all the others'}"


def _on_one_group(summary: SeedSummary) -> str:
    return (
        f"Against {summary.opponents[0]}, {summary.group} wins "
        f"{_rate(summary.mean, summary.interval)} on average over {len(summary.runs)} seeds"
    )


def _on_groups(differences: Sequence[GroupDifference]) -> str:
    real = [row for row in differences if row.real]
    if not real:
        return (
            "No difference between the groups of runs is larger than their seeds and the deals "
            "could explain, though more seeds might show one"
        )
    # Win rates and exploitability have other units, so a win rate goes first.
    shown = max(real, key=lambda row: (not row.measure.startswith("exploit"), row.interval[0]))
    among = f", the clearest of {len(differences)} comparisons" if len(differences) > 1 else ""
    return f"Over seeds, {shown.group} really differs from {shown.other}: {_gap(shown)}{among}"


def _gap(row: GroupDifference) -> str:
    low, high = row.interval
    if row.measure.startswith("exploitability"):
        who = "an exploiter" if row.measure.endswith("lower_bound") else "a best response"
        return f"{who} gains {row.difference:.4f} less against it ({low:.4f} to {high:.4f})"
    where = f"against {row.opponents[0]}" if row.opponents else "when they meet"
    return (
        f"it wins {100 * row.difference:.1f} percentage points more {where} "
        f"({100 * low:.1f} to {100 * high:.1f})"
    )


def _on_perfect_play(measured: Measurements) -> str:
    results = measured.exploitability
    if not results and measured.curves:
        return _on_benchmark(measured.curves)
    if not results:
        return "The distance from perfect play, or exploitability, was not measured"
    if len(results) == 1:
        [(name, result)] = results.items()
        return _on_one_exploitability(name, result, measured)
    lowest, *_, highest = sorted(results, key=lambda name: results[name].claim)
    sentence = (
        f"Exploitability, which is 0 for perfect play, runs from {results[lowest].figure} for "
        f"{lowest} to {results[highest].figure} for {highest}"
    )
    if any(result.kind == "lower_bound" for result in results.values()):
        sentence += ", but lower bounds do not rank policies"
    return sentence


def _on_benchmark(curves: Sequence[Curve]) -> str:
    figures: dict[bool, list[tuple[float, str]]] = {False: [], True: []}  # by being a reference
    for curve in curves:
        if point := curve.at_budget:
            figures[curve.is_reference].append((point.exploitability, curve.name))
    if not figures[False]:
        return "No run has a checkpoint within the benchmark's budget"
    (own, name), (reference, algorithm) = min(figures[False]), min(figures[True])
    return (
        f"Within the benchmark's budget, {name} reaches an exploitability of {own:.4f}, and the "
        f"lowest reference curve, {algorithm}, reaches {reference:.4f}"
    )


def _on_one_exploitability(name: str, result: Exploitability, measured: Measurements) -> str:
    if result.kind == "lower_bound" and result.claim == 0:
        return f"No way to exploit {name} was shown, which does not prove that it plays perfectly"
    hedge = {"exact": "", "estimate": "about ", "lower_bound": "at least "}[result.kind]
    confidence = ", with 95% confidence" if result.kind == "lower_bound" else ""
    figure = f"about {result.figure}" if result.kind == "estimate" else result.figure
    sentence = (
        f"The distance of {name} from perfect play is {figure}{confidence}: a best response gains "
        "that much return against it"
    )
    options = measured.options
    if options["num_players"] == 2 and options["reward"] == "win":  # return = 2 * win rate - 1
        share = (1 + result.claim) / 2
        if result.kind == "lower_bound":
            share = int(1000 * share) / 1000  # rounded down, so that it stays a bound
        sentence += f", and so wins {hedge}{share:.1%} of the time"
    return sentence
