"""What a comparison shows, in two or three sentences that claim no more than the intervals do."""

import statistics
from collections.abc import Sequence

from onze.core.words import joined
from onze_agents.evaluation.exploitability import Exploitability
from onze_agents.reporting.measurements import (
    Curve,
    Difference,
    GroupDifference,
    MatchupResult,
    Measurements,
    even_share,
)

_MOST_SENTENCES = 3
_MOST_NAMED = 3  # in one list; more are counted


def verdict(measured: Measurements) -> str:
    sentences = [*_on_strength(measured), _on_perfect_play(measured)]
    if not measured.results and not measured.group_differences:
        sentences.reverse()  # what was measured comes first
    if measured.warnings:
        count = len(measured.warnings)
        caution = "warning below" if count == 1 else f"{count} warnings below"
        if len(sentences) < _MOST_SENTENCES:
            sentences.append(f"Read these figures with the {caution}")
        else:
            sentences[-1] += f"; see also the {caution}"
    return " ".join(f"{sentence}." for sentence in sentences)


def _on_strength(measured: Measurements) -> list[str]:
    if measured.group_differences:
        return _on_groups(measured)
    if not measured.results:
        return ["No games against other policies were played"]
    if measured.mode != "against":
        return _on_leader(measured)
    if any(summary.measure == "win_rate" for summary in measured.over_seeds):
        return [_on_one_group(measured)]
    if len(measured.policies) == 1:
        return [_on_one_policy(measured)]
    return [_on_best_policy(measured)]


def _rate(value: float, interval: Sequence[float]) -> str:
    return f"{value:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def _games(measured: Measurements, count: int) -> str:
    return f"{count:,} {'matches' if measured.options['episode'] == 'match' else 'rounds'}"


def _share_clause(measured: Measurements) -> str:
    if measured.options["num_players"] == 2:
        return ""
    return f", where an even share is {even_share(measured):.1%}"


def _some(names: Sequence[str], kind: str) -> str:
    return joined(names) if len(names) <= _MOST_NAMED else f"{len(names)} {kind}"


def _on_one_policy(measured: Measurements) -> str:
    even = even_share(measured)
    by_outcome: dict[str, list[str]] = {}
    for row in sorted(measured.results, key=lambda row: -row.win_rate):
        low, high = row.interval
        if low > even:
            outcome = "beats"
        elif high < even:
            outcome = "loses to"
        else:
            outcome = "cannot be told apart from"
        margin = 100 * max(row.win_rate - low, high - row.win_rate)
        told = f"{row.opponents[0]} (winning {row.win_rate:.1%} ± {margin:.1f})"
        by_outcome.setdefault(outcome, []).append(told)
    *clauses, last = (
        f"{outcome} {_some(told, 'opponents')}" for outcome, told in by_outcome.items()
    )
    outcomes = ", ".join([*clauses, f"and {last}"]) if clauses else last
    games = _games(measured, measured.results[0].games)
    each = " against each opponent" if len(measured.results) > 1 else ""
    return f"In {games}{each}, {measured.policies[0]} {outcomes}{_share_clause(measured)}"


def _hardest_opponent(results: Sequence[MatchupResult]) -> tuple[str, ...]:
    def mean_win_rate(opponents: tuple[str, ...]) -> float:
        return statistics.fmean(row.win_rate for row in results if row.opponents == opponents)

    return min(dict.fromkeys(row.opponents for row in results), key=mean_win_rate)


def _against(opponents: Sequence[str], among: int) -> str:
    return f"Against {opponents[0]}" + (", the hardest opponent here" if among > 1 else "")


def _on_best_policy(measured: Measurements) -> str:
    hardest = _hardest_opponent(measured.results)
    rows = [row for row in measured.results if row.opponents == hardest]
    best = max(rows, key=lambda row: row.win_rate)
    lead = _lead(best.policy, [row for row in measured.differences if row.opponents == hardest])
    return (
        f"{_against(hardest, len(measured.results) // len(rows))}, {best.policy} does best, "
        f"winning {_rate(best.win_rate, best.interval)} of {_games(measured, best.games)}"
        f"{_share_clause(measured)}; {lead}"
    )


def _lead(leader: str, differences: Sequence[Difference]) -> str:
    own = [row for row in differences if leader in (row.policy, row.other)]
    close = [row.other if row.policy == leader else row.policy for row in own if not row.real]
    if len(close) == len(own) > _MOST_NAMED:
        return "luck could explain its lead over each of the others"
    if close:
        return f"luck could explain its lead over {_some(close, 'of the others')}"
    return f"it is clearly ahead of {own[0].other if len(own) == 1 else 'all the others'}"


def _on_leader(measured: Measurements) -> list[str]:
    if measured.standings:
        first = measured.standings[0]
        name, games, rate = first.policy, first.games, _rate(first.win_rate, first.interval)
    else:
        best = max(measured.results, key=lambda row: row.win_rate)
        name, games, rate = best.policy, best.games, _rate(best.win_rate, best.interval)
    sentences = [
        f"Of {len(measured.policies)} policies, {name} does best, winning {rate} of its "
        f"{_games(measured, games)}{_share_clause(measured)}; {_lead(name, measured.differences)}"
    ]
    if measured.cycles:
        sentences.append("Some results go round in a circle, so no single ranking describes them")
    return sentences


def _on_one_group(measured: Measurements) -> str:
    rates = [summary for summary in measured.over_seeds if summary.measure == "win_rate"]
    lowest = min(rates, key=lambda summary: summary.mean)
    return (
        f"{_against(lowest.opponents, len(rates))}, {lowest.group} wins "
        f"{_rate(lowest.mean, lowest.interval)} on average over {len(lowest.runs)} seeds"
        f"{_share_clause(measured)}"
    )


def _on_groups(measured: Measurements) -> list[str]:
    differences = measured.group_differences
    groups = list(dict.fromkeys(name for row in differences for name in (row.group, row.other)))
    real = [row for row in differences if row.real]
    if not real:
        return [
            f"No difference between {_some(groups, 'groups of runs')} is larger than their seeds "
            "and the deals could explain, though more seeds might show one"
        ]
    # Win rates and exploitability have other units, so a win rate goes first.
    shown = max(real, key=lambda row: (not row.measure.startswith("exploit"), row.interval[0]))
    sentences = [f"Over seeds, {shown.group} really differs from {shown.other}: {_gap(shown)}"]
    if len(differences) > 1:
        sentences.append(
            f"That is the clearest of {len(differences)} comparisons between the groups, "
            f"{len(real)} of which {'shows' if len(real) == 1 else 'show'} a real difference"
        )
    return sentences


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
    figure = {
        "exact": result.figure,
        "estimate": f"about {result.figure}",
        "lower_bound": f"{result.figure}, with 95% confidence",
    }[result.kind]
    sentence = (
        f"The distance of {name} from perfect play is {figure}: a best response gains that much "
        "return against it"
    )
    options = measured.options
    if options["num_players"] == 2 and options["reward"] == "win":  # return = 2 * win rate - 1
        share = (1 + result.claim) / 2
        if result.kind == "lower_bound":
            share = int(1000 * share) / 1000  # rounded down, so that it stays a bound
        sentence += f", and so wins {hedge}{share:.1%} of the time"
    return sentence
