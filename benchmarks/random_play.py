"""Random legal play in Onze and its peers. Each decision gets its observation and mask."""

import random
from typing import Any

import gymnasium
import numpy as np
from timing import Work

import onze

BATCH = 1024
STEPS = 50  # in one turn of a single environment


def aec(env: Any) -> Work:
    """PettingZoo's own loop. Resets and the steps of finished agents take time but do not count."""
    choose = random.Random(0).choice
    env.reset(seed=0)

    def play() -> int:
        decisions = 0
        for _ in range(20):
            env.reset()
            for _ in env.agent_iter():
                observation, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    env.step(None)
                else:
                    env.step(choose(observation["action_mask"].nonzero()[0].tolist()))
                    decisions += 1
        return decisions

    return play


def pettingzoo_leduc() -> Work:
    from pettingzoo.classic.rlcard_envs import leduc_holdem

    return aec(leduc_holdem.env())


def game_batch(games: int = BATCH, **options: Any) -> Work:
    batch, generator = onze.GameBatch(games, **options), np.random.default_rng(0)
    step = batch.reset()

    def play() -> int:
        nonlocal step
        step = batch.step(onze.sample_actions(step.masks, generator))
        return games

    return play


def game_batch_with_out(games: int = BATCH, threads: int = 1) -> Work:
    """Each step fills the arrays of the one before."""
    batch, generator = onze.GameBatch(games, threads=threads), np.random.default_rng(0)
    step = batch.reset()

    def play() -> int:
        batch.step(onze.sample_actions(step.masks, generator), out=step)
        return games

    return play


def pgx_leduc() -> Work:
    """Choosing and stepping are compiled together, and each step's result is awaited."""
    import jax
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    env = pgx.make("leduc_holdem")
    step_each = jax.vmap(auto_reset(env.step, env.init))

    def advance(state: Any, key: Any) -> tuple[Any, Any]:
        key, for_actions, for_cards = jax.random.split(key, 3)
        actions = act_randomly(for_actions, state.legal_action_mask)
        return step_each(state, actions, jax.random.split(for_cards, BATCH)), key

    compiled, key = jax.jit(advance), jax.random.PRNGKey(0)
    carried = jax.jit(jax.vmap(env.init))(jax.random.split(key, BATCH)), key

    def play() -> int:
        nonlocal carried
        carried = compiled(*carried)
        carried[0].observation.block_until_ready()
        return BATCH

    return play


def openspiel_leduc() -> Work:
    import pyspiel

    game, choose = pyspiel.load_game("leduc_poker"), random.Random(0).choice

    def play() -> int:
        decisions = 0
        for _ in range(100):
            state = game.new_initial_state()
            while not state.is_terminal():
                if not state.is_chance_node():  # at which Leduc's legal actions are equally likely
                    state.observation_tensor()
                    state.legal_actions_mask()
                    decisions += 1
                state.apply_action(choose(state.legal_actions()))
        return decisions

    return play


def gymnasium_vector() -> Work:
    """Only the learners' steps count, and not those that merely restart a game."""
    env: Any = gymnasium.make_vec("onze:Onze-v0", num_envs=BATCH)
    generator = np.random.default_rng(0)
    env.reset(seed=0)

    def play() -> int:
        done = env.step(onze.sample_actions(env.action_masks(), generator))[2]
        return BATCH - int(done.sum())

    return play


def gymnasium_env(opponent: str) -> Work:
    """Only the learner's steps count. Resets take time but do not."""
    env: Any = gymnasium.make("onze:Onze-v0", opponent=opponent)
    choose = random.Random(0).choice
    env.reset(seed=0)

    def play() -> int:
        for _ in range(STEPS):
            if env.step(choose(env.action_masks().nonzero()[0].tolist()))[2]:
                env.reset()
        return STEPS

    return play


def rl_environment(game: str, **params: Any) -> Work:
    """Each step gives every seat's information-state tensor. Resets take time but do not count."""
    from open_spiel.python.rl_environment import Environment

    from onze import openspiel  # noqa: F401  (registers the game)

    env, choose = Environment(game, **params), random.Random(0).choice
    env.seed(0)
    seen = env.reset()

    def play() -> int:
        nonlocal seen
        for _ in range(STEPS):
            seen = env.step([choose(seen.observations["legal_actions"][seen.current_player()])])
            if seen.last():
                seen = env.reset()
        return STEPS

    return play
