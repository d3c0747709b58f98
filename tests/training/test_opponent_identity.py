"""A run knows its opponent by all that it holds: when it resumes, and in a group of seeds."""

import pytest

import onze
import onze_agents
from exploitability_helpers import RandomTable
from onze_agents.comparison.seeds import seed_groups, whole_groups
from onze_agents.storage.run_folder import RunFolder
from onze_agents.training.plan import plan_new, plan_resumed

ROUND = {"episode": "round"}


class Counting(RandomTable):
    calls = 0

    def __call__(self, observations, masks):
        self.calls += 1
        return super().__call__(observations, masks)


def installed(**options):
    return Counting("features")


def started(folder, opponent, seed=0):
    run = RunFolder(folder)
    run.start(plan_new({"opponent": opponent, "seed": seed}, ROUND).description(), False)
    return run


def test_runs_are_seeds_of_one_recipe_only_if_their_opponent_is_the_same(tmp_path):
    runs = {
        f"{name} {seed}": started(tmp_path / str(seed), onze_agents.load(name, **ROUND), seed)
        for seed, name in enumerate(["ppo", "master", "ppo", "master"])
    }
    assert [(group.name, list(group.seeds)) for group in seed_groups(runs, {})] == [
        ("onze-ppo (opponent=<NetworkPolicy>)", ["ppo 0", "ppo 2"]),
        ("onze-ppo (opponent=<NetworkPolicy> #2)", ["master 1", "master 3"]),
    ]


def test_runs_from_before_identities_still_resume_and_form_groups(tmp_path):
    runs = {}
    for seed, name in enumerate(["ppo", "master", "ppo"]):
        opponent = onze_agents.load(name, **ROUND)
        description = plan_new({"opponent": opponent, "seed": seed}, ROUND).description()
        del description["opponent"]["identity"], description["opponent"]["changes_in_play"]
        run = runs[str(seed)] = RunFolder(tmp_path / str(seed))
        run.start(description, False)
        assert plan_resumed(run, {"opponent": opponent}, {}).opponent.policy is opponent
    assert [list(group.seeds) for group in seed_groups(runs, {})] == [["0", "2"], ["1"]]


def test_a_users_installed_name_does_not_vouch_for_its_play(tmp_path, monkeypatch):
    (package := tmp_path / "mine-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[onze.policies]\nmine = {__name__}:installed\n")
    monkeypatch.syspath_prepend(tmp_path)
    runs = {name: started(tmp_path / name, "mine", seed) for seed, name in enumerate("ab")}
    assert plan_resumed(runs["a"], {}, {}).opponent.record["source"] == "name"
    monkeypatch.setattr(Counting, "calls", 5)
    runs["c"] = started(tmp_path / "c", "mine", 2)
    assert [list(group.seeds) for group in seed_groups(runs, {})] == [["a", "b"], ["c"]]
    with pytest.raises(onze.OnzeError, match="is another"):
        plan_resumed(runs["a"], {}, {})


def test_an_opponent_that_play_changes_is_told_the_cure_and_still_resumes(tmp_path):
    bot = Counting("features")
    runs = {name: started(tmp_path / name, bot, seed) for seed, name in enumerate("ab")}
    with pytest.raises(onze.OnzeError, match=r"differ in opponent.*bookkeeping"):
        whole_groups(list(runs), runs, {})
    assert plan_resumed(runs["a"], {"opponent": bot}, {}).opponent.policy is bot


def test_a_run_does_not_resume_against_an_opponent_that_only_seems_the_same(tmp_path):
    run, other = started(tmp_path, RandomTable("features")), RandomTable("features")
    assert plan_resumed(run, {"opponent": other}, {}).opponent.policy is other
    other.zeros = 1e-12
    with pytest.raises(onze.OnzeError, match="is another"):
        plan_resumed(run, {"opponent": other}, {})
