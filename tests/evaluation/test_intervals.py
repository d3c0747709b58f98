import numpy as np
import pytest
import scipy.stats

from onze_agents.evaluation.intervals import mean_interval, student_margin, welch_margin


def exact_coverage(deals, usual, rare, chance):
    """When a deal scores `rare` with that chance and `usual` otherwise."""
    truth = usual + chance * (rare - usual)
    counts = np.arange(deals + 1)
    weights = scipy.stats.binom.pmf(counts, deals, chance)
    covered = 0
    for count in counts[weights > 1e-7]:
        low, high = mean_interval(np.repeat([rare, usual], [count, deals - count]))
        covered += weights[count] * (low <= truth <= high)
    return covered


@pytest.mark.parametrize("deals", [10, 100, 2000])
@pytest.mark.parametrize(("usual", "rare"), [(1, 0), (1, 0.5), (0, 0.25), (0.5, 1), (0.25, 1)])
def test_the_interval_covers_when_nearly_every_deal_goes_one_way(deals, usual, rare):
    coverages = [exact_coverage(deals, usual, rare, n / deals) for n in np.linspace(0.1, 5, 20)]
    assert np.mean(coverages) >= 0.95
    assert min(coverages) >= 0.92  # counts are whole, so no interval is at 95% everywhere


@pytest.mark.parametrize("chances", [(0.25, 0.5, 0.25), (0.02, 0.3, 0.68), (0.05, 0.9, 0.05)])
@pytest.mark.parametrize("level", [0.95, 0.99])
def test_the_interval_covers_at_its_stated_rate_and_no_more(chances, level):
    experiments = np.random.default_rng(0).choice([0, 0.5, 1], (3000, 1000), p=chances)
    low, high = np.array([mean_interval(deals, level=level) for deals in experiments]).T
    truth = np.dot(chances, [0, 0.5, 1])
    error = 3.5 * np.sqrt(level * (1 - level) / len(experiments))
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(level, abs=error + 0.004)


@pytest.mark.parametrize("deals", [1, 2, 50])
@pytest.mark.parametrize("score", [-1, -0.3, 0, 1])
def test_equal_deals_give_an_interval_of_some_width_around_them(deals, score):
    low, high = mean_interval([score] * deals, -1, 1)
    assert -1 <= low <= score <= high <= 1
    assert high - low > 2 / (deals + 4)


@pytest.mark.parametrize("count", [2, 3, 5, 30])
def test_the_interval_over_seeds_is_students(count):
    samples = np.random.default_rng(count).normal(size=count)
    expected = scipy.stats.ttest_1samp(samples, 0).confidence_interval()
    assert student_margin(samples) == pytest.approx(np.ptp(expected) / 2, rel=1e-5)


@pytest.mark.parametrize(("sizes", "level"), [((2, 2), 0.95), ((3, 3), 0.99), ((5, 9), 0.995)])
def test_the_interval_between_groups_is_welchs(sizes, level):
    generator = np.random.default_rng(0)
    first, second = generator.normal(0, 1, sizes[0]), generator.normal(1, 3, sizes[1])
    expected = scipy.stats.ttest_ind(first, second, equal_var=False).confidence_interval(level)
    assert welch_margin(first, second, level) == pytest.approx(np.ptp(expected) / 2, rel=1e-3)
