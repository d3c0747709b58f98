"""What makes two policies the same, and what the recipes, resumed runs and workers make of it."""

import collections
import dataclasses
import enum
import functools
import importlib
import os
import pickle
import random
import re
import subprocess
import sys
import textwrap

import numba
import numpy as np
import pytest

import onze
import onze_agents
from exploitability_helpers import RandomTable, round_of
from onze.core.options import Options
from onze_agents.policies.checks import WorkerCheck
from onze_agents.policies.identity import identify
from onze_agents.policies.samples import random_positions

BOT = """
import functools, os
from pathlib import Path
import numba
import numpy as np
import helper

LIMIT = 1
TABLE = {"a": np.zeros(3), "b": {"x", "y", "z"}}

@functools.cache
def weights():
    return (Path(__file__).parent / "weights.txt").read_text()

def scaled(factor):
    return lambda number, offset=2: factor * number + offset

class Node:
    def __init__(self):
        self.prior = "even"

class Leaf(Node):
    pass

class Edge:
    def __init__(self):
        self.cost = "free"

class Base:
    margin = 3

    @property
    def limit(self):
        return LIMIT + 4

class Bot(Base):
    observation = "features"
    bookkeeping = ("calls",)

    def __init__(self, **options):
        self.scale, self.size, self.calls, self.me = scaled(5), 6, 0, self
        self.root, self.make_edge = Leaf(), Edge
        self.root.prior = None
        print(end="", flush=False)

    def __call__(self, observations, masks):
        self.calls += 1
        if len(masks) < 0:  # no sample of its moves can show any of this
            print(TABLE, weights(), helper.choose(), os.environ.get("BOT_MODEL"), Leaf())
            from toolbox import late
            print(late.STYLE)
        return masks / masks.sum(axis=1, keepdims=True)

UNUSED = 7
"""
FILES = {
    "bot.py": BOT,
    "helper.py": "def choose():\n    return 8\n",
    "weights.txt": "9",
    "toolbox/late.py": "STYLE = 'bold'\n",
}


@pytest.fixture
def new_bot(tmp_path, monkeypatch):
    """Writes the bot's files with one text replaced, and imports them afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "toolbox").mkdir()

    def forget():
        for name in ("bot", "helper", "toolbox", "toolbox.late"):
            sys.modules.pop(name, None)

    def build(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(old, new))
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("bot").Bot()

    yield build
    forget()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((digit, "0") for digit in "12345689"),
        *((word, "other") for word in ("even", "free", "bold")),
        ('"z"', '"w"'),
        ("zeros", "ones"),
        ("<", ">"),
    ],
)
def test_all_that_a_policy_reaches_is_part_of_its_identity(new_bot, old, new):
    before = identify(new_bot()).digest
    assert identify(new_bot(old, new)).digest not in (before, None)
    assert identify(new_bot()).digest == before


def test_an_environment_variable_counts_if_the_code_names_it(new_bot, monkeypatch):
    before = identify(new_bot()).digest
    monkeypatch.setenv("ANOTHER_VARIABLE", "large")
    assert identify(new_bot()).digest == before
    monkeypatch.setenv("BOT_MODEL", "large")
    assert identify(new_bot()).digest != before


def test_comments_unused_globals_and_bookkeeping_do_not_count(new_bot):
    before = identify(new_bot()).digest
    assert identify(new_bot("7", "0")).digest == before
    assert identify(new_bot("flush=False", "flush=True")).digest == before  # the state is the same
    bot = new_bot("import helper", "# a remark\nimport helper")
    bot(None, np.ones((1, 63)))
    assert identify(bot).digest == before


def test_a_global_that_answers_any_attribute_with_a_key_error_does_no_harm(new_bot):
    settings = "type('Settings', (dict,), {'__getattr__': dict.__getitem__})(depth=1)"
    assert identify(new_bot("LIMIT = 1", f"LIMIT = {settings}")).has_users_code


def test_bookkeeping_without_its_comma_is_one_name(new_bot):
    first, second = (new_bot('("calls",)', '("calls")') for _ in range(2))
    first.c, second.c, second.calls = 1, 1, 9
    assert identify(first).digest == identify(second).digest
    second.c = 2
    assert identify(first).digest != identify(second).digest


@pytest.mark.parametrize(
    "method", [lambda depth: functools.partialmethod(print, depth), lambda depth: property(depth)]
)
def test_the_call_counts_however_it_is_defined(method):
    first, second = (type("Bot", (), {"__call__": method(depth)})() for depth in (1, 2))
    assert identify(first).digest != identify(second).digest


@pytest.mark.parametrize("draw", [random.choice, random.random, np.random.rand])
def test_the_state_of_the_processs_own_generators_does_not_count(draw):
    bot = RandomTable("features", draw)
    before = identify(bot).digest
    random.random(), np.random.rand()
    assert identify(bot).digest == before is not None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import urllib.request", "urllib"),
        ("globals()[self.style]()", "globals"),
        ("importlib.import_module(self.style)", "import_module"),
    ],
)
def test_a_policy_that_may_ask_a_server_or_unnamed_code_cannot_be_known(new_bot, line, cause):
    identity = identify(new_bot("self.calls += 1", line))
    assert (identity.digest, cause in identity.obstacle) == (None, True)
    assert identity.matches(identity.as_dict()) is None


def test_only_another_version_of_a_shared_library_leaves_the_question_open():
    plain, with_numpy = identify(onze_agents.load("random")), identify(RandomTable("features"))
    stored = with_numpy.as_dict()
    assert (with_numpy.matches(stored), plain.matches(stored)) == (True, False)
    stored["versions"] = stored["versions"] | {"numpy": "1.0"}
    assert (with_numpy.matches(stored), plain.matches(stored)) == (None, False)


def test_built_in_policies_differ_and_stay_the_same_through_play_and_pickling():
    options = Options.parse(round_of(1, 3, 5, 7, 9, 11))
    specs = "random", "counter", "counter?deterministic=true", "perfect", "ppo?transfer=true"
    digests = set()
    for spec in specs:
        policy = onze_agents.load(spec, **options.as_dict())
        before = identify(policy)
        policy(*random_positions(options, policy.observation).take(slice(4))[:2])
        assert identify(pickle.loads(pickle.dumps(policy))) == before
        digests.add(before.digest)
    assert len(digests - {None}) == len(specs)


@pytest.mark.parametrize(
    "holding",
    [
        np.random.default_rng,
        lambda number: functools.update_wrapper(functools.partial(round, number), round),
        lambda number: collections.defaultdict(lambda: number),
        lambda number: numba.njit(lambda: number),
        lambda number: dataclasses.make_dataclass("Settings", [("depth", int)], slots=True)(number),
        lambda number: enum.Enum("Style", {"BOLD": number}),
        lambda number: re.compile(str(number)).match,
        lambda number: np.array([{"depth": number}]),
    ],
)
def test_the_usual_things_that_a_policy_holds_are_looked_into(holding):
    first, again, other = (identify(RandomTable("features", holding(n))).digest for n in (1, 1, 2))
    assert first == again != other


def test_each_weight_of_a_torch_module_counts():
    torch = pytest.importorskip("torch")
    bots = [RandomTable("features") for _ in range(2)]
    for bot in bots:
        bot.network = torch.nn.Linear(2, 2).to(torch.bfloat16)
    assert identify(bots[0]).digest != identify(bots[1]).digest
    bots[1].network.load_state_dict(bots[0].network.state_dict())
    assert identify(bots[0]).digest == identify(bots[1]).digest is not None


@pytest.mark.slow
def test_an_identity_is_the_same_in_another_process(new_bot):
    script = f"""
        import sys; sys.path += {sys.path}
        import bot, onze_agents
        from onze_agents.policies.identity import identify
        print(identify(bot.Bot()).digest, identify(onze_agents.load("ppo")).digest)
    """
    here = [identify(policy).digest for policy in (new_bot(), onze_agents.load("ppo"))]
    command = [sys.executable, "-c", textwrap.dedent(script)]
    there = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert there.split() == here


@pytest.mark.parametrize(
    ("text", "name"), [("T = 1", "bot.LIMIT"), ("= 3", "bot.Base.margin"), ("8", "helper.choose")]
)
def test_a_worker_that_finds_other_code_or_constants_names_them(new_bot, text, name):
    check = WorkerCheck("mine", new_bot(), Options.parse({}))
    check()
    new_bot(text, text[:-1] + "0")
    with pytest.raises(onze.OnzeError, match=f"mine plays differently in a worker.* {name};"):
        check()
