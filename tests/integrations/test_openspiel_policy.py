"""OpenSpiel's policies and agents, scored by Onze."""

import collections
import pickle
import random
import zlib

import numpy as np
import pytest

import onze
import onze_agents
from onze import OnzeError
from onze.core.options import Options

pyspiel = pytest.importorskip("pyspiel")

from open_spiel.python import policy as policies  # noqa: E402
from open_spiel.python import rl_environment  # noqa: E402
from open_spiel.python.algorithms import tabular_qlearner  # noqa: E402

from onze.openspiel import as_policy  # noqa: E402

TINY = "onze(deck=1_0_1_0_3_0_0_0_0_0_1,episode=round)"
VIEWS = [
    "information_state_string",
    "information_state_tensor",
    "observation_string",
    "observation_tensor",
]


class Hashed(policies.Policy):
    """Its answer changes with the seat and with any change in what it reads."""

    def __init__(self, game, view):
        super().__init__(game, range(game.num_players()))
        self.view = view

    def action_probabilities(self, state, player_id=None):
        key = zlib.crc32(f"{state.current_player()} {getattr(state, self.view)()}".encode())
        weights = np.random.default_rng(key).random(len(state.legal_actions()))
        return dict(zip(state.legal_actions(), weights / weights.sum(), strict=True))


def decisions(game, count):
    """OpenSpiel's state and Onze's game at each decision of some random episodes."""
    generator = random.Random(0)
    for _ in range(count):
        state, twin = game.new_initial_state(), onze.Game(**game.options.as_dict())
        while not state.is_terminal():
            if state.is_player_node():
                yield state, twin
            step = generator.choice(state.legal_actions())
            state.apply_action(step)
            twin.apply(step)


def answer(policy, state, twin):
    observation = twin.observe(twin.actor, policy.observation)
    probabilities = policy(observation[None], np.array([state.legal_actions_mask()], bool))[0]
    return pytest.approx({action: probabilities[action] for action in state.legal_actions()})


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ["onze(players=3,episode=round)", "onze(target_score=20)"])
def test_a_policy_answers_as_it_does_on_the_true_state(name, view):
    game = pyspiel.load_game(name)
    theirs = Hashed(game, view)
    ours = pickle.loads(pickle.dumps(as_policy(theirs)))
    for state, twin in decisions(game, 3):
        assert theirs.action_probabilities(state) == answer(ours, state, twin)


def test_a_long_match_keeps_its_tensors_and_refuses_its_strings():
    game = pyspiel.load_game("onze(target_score=70)")
    by_tensor, by_string = (
        Hashed(game, f"information_state_{form}") for form in ("tensor", "string")
    )
    ours = as_policy(by_tensor)
    for state, twin in decisions(game, 1):
        assert by_tensor.action_probabilities(state) == answer(ours, state, twin)
        last = state.clone(), twin.clone()
    with pytest.raises(OnzeError, match="lower target_score"):
        answer(as_policy(by_string), *last)


def test_a_policy_may_give_its_one_seat_as_a_number():
    game = pyspiel.load_game(TINY)
    players = [Hashed(game, VIEWS[0]) for _ in range(2)]
    for seat, player in enumerate(players):
        player.player_ids = seat  # as those of `psro_v2` do
    state, twin = next(decisions(game, 1))
    assert answer(as_policy(players, game), state, twin) == players[0].action_probabilities(state)
    with pytest.raises(OnzeError, match=r"seat 0 plays only the seats \[1\]"):
        as_policy(players[::-1], game)


def test_a_cpp_solvers_policy_has_the_exploitability_that_openspiel_finds():
    game = pyspiel.convert_to_cached_tree(pyspiel.load_game(TINY))
    solver = pyspiel.CFRSolver(game)
    for _ in range(3):
        solver.evaluate_and_update_policy()
    theirs = solver.average_policy()
    ours = onze_agents.exploitability(as_policy(theirs, game), "exact").value
    assert ours == pytest.approx(pyspiel.exploitability(game, theirs), abs=1e-6)
    assert ours > 0.01
    with pytest.raises(OnzeError, match="lacks a state"):
        onze_agents.evaluate(as_policy(pyspiel.TabularPolicy({}), game), "random", games=10)


def test_deep_cfrs_weights_are_scaled_to_the_legal_actions():
    deep_cfr = pytest.importorskip("open_spiel.python.pytorch.deep_cfr")
    game = pyspiel.load_game(TINY)
    # Without batch sizes it learns from its whole buffer, of which most is uninitialised memory.
    sizes = {"batch_size_advantage": 4, "batch_size_strategy": 4, "memory_capacity": 1000}
    solver = deep_cfr.DeepCFRSolver(game, (8,), (8,), num_iterations=1, num_traversals=20, **sizes)
    solver.solve()
    ours = as_policy(solver)
    for state, twin in decisions(game, 3):
        theirs = solver.action_probabilities(state)
        total = sum(theirs.values())
        assert total < 0.9
        assert {action: p / total for action, p in theirs.items()} == answer(ours, state, twin)
    assert onze_agents.evaluate(ours, "random", games=20).games == 20


@pytest.mark.parametrize("weight", [0.0, -0.5, np.nan, np.inf])
def test_a_row_without_legal_weight_is_refused(weight):
    game = pyspiel.load_game(TINY)
    theirs = policies.UniformRandomPolicy(game)
    theirs.action_probabilities = lambda state: (
        dict.fromkeys(state.legal_actions(), weight) | {62: 1}
    )
    with pytest.raises(OnzeError, match="not all 0"):
        answer(as_policy(theirs), *next(decisions(game, 1)))


def test_agents_need_their_environment_or_to_be_told_what_they_read():
    game = pyspiel.load_game("onze(variant=tiny)")
    agents = collections.UserList(tabular_qlearner.QLearner(seat, 63) for seat in range(2))
    with pytest.raises(OnzeError, match="or give use_observation"):
        as_policy(agents, game)
    for ours in (
        as_policy(agents, game, True),
        as_policy(agents, rl_environment.Environment(game)),
    ):
        assert Options.parse(ours.options).variant == "tiny"
        assert onze_agents.evaluate(ours, "random", games=4).games == 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", rl_environment.ObservationType)
def test_each_nfsp_agent_plays_its_average_policy_in_its_own_seat(kind):
    nfsp = pytest.importorskip("open_spiel.python.pytorch.nfsp")
    env = rl_environment.Environment("onze", observation_type=kind)
    size = env.observation_spec()["info_state"][0]
    # With this anticipatory parameter, they are always in the other mode.
    agents = [nfsp.NFSP(seat, size, 63, [8], 10, 1.0, seed=seat) for seat in range(2)]
    ours = as_policy(agents, env)
    for state, twin in decisions(env.game, 2):
        env.set_state(state)
        agent = agents[state.current_player()]
        with agent.temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            theirs = agent.step(env.get_time_step(), is_evaluation=True).probs
        assert {action: theirs[action] for action in state.legal_actions()} == answer(
            ours, state, twin
        )
    with pytest.raises(OnzeError, match=r"seat 0 plays only the seats \[1\]"):
        as_policy(agents[::-1], env)
    with pytest.raises(OnzeError, match="one for each seat"):
        as_policy(agents[0], env)


@pytest.mark.parametrize(
    "peek",
    [
        str,
        lambda state: state.history(),
        lambda state: state.child(state.legal_actions()[0]),
        lambda state: state.information_state_string(1 - state.current_player()),
        lambda state: state.observation_tensor(1 - state.current_player()),
    ],
)
def test_a_policy_cannot_peek(peek):
    game = pyspiel.load_game(TINY)
    cheat = policies.UniformRandomPolicy(game)
    cheat.action_probabilities = peek
    with pytest.raises(OnzeError, match="more than its seat may see"):
        answer(as_policy(cheat), *next(decisions(game, 1)))


def test_a_policy_for_another_game_is_refused():
    with pytest.raises(OnzeError, match="must be 'onze', not 'kuhn_poker'"):
        as_policy(policies.UniformRandomPolicy(pyspiel.load_game("kuhn_poker")))
    with pytest.raises(OnzeError, match="made for another game"):
        as_policy(policies.UniformRandomPolicy(pyspiel.load_game(TINY)), pyspiel.load_game("onze"))
    with pytest.raises(OnzeError, match="give the game too"):
        as_policy(pyspiel.UniformPolicy())
