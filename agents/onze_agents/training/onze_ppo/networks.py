"""The actor and the critic: what they read, and their passes.

The passes are written out, because at this size torch's modules and autograd cost as much as the
products themselves. The tests hold the gradients to autograd's.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, dtype, nn
from torch.nn.functional import linear

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.core.sampling import sample_actions
from onze.core.streams import spread_seeds
from onze.engine import features
from onze.engine.actions import NUM_ACTIONS, TABLE, WAIT
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.rules import legal_actions, seat_after
from onze.engine.state import NO_CARD, VALUES, Floats, Ints, Masks, State, States
from onze_agents.policies.network import NetworkPolicy
from onze_agents.training.algorithm import linear_layers

_SURVEY_GAMES = 2048
_SURVEY_STEPS = 100


class View:
    """The entries of the observation, and the actions, that matter under the options.

    A row is the actor's inputs, then the other seats' cards, which only the critic reads.
    """

    def __init__(self, options: Options, observation: str) -> None:
        self.options = options
        self.observation = observation
        self.inputs = _varying_entries(options, observation)
        self.actions = _possible_actions(options)
        self.size = len(self.inputs) + (options.num_players - 1) * VALUES

    def of_movers(
        self, game_array: GameArray, rows: Ints, movers: Ints, out: Floats | None = None
    ) -> tuple[Floats, Masks]:
        """The movers' rows, in `out` if that is given, and their masks over the view's actions."""
        narrow = np.empty((len(rows), self.size), np.float32) if out is None else out
        masks = np.empty((len(rows), len(self.actions)), np.bool_)
        games = game_array.games
        if self.observation == "features":
            scratch = np.empty(features.SIZE, np.float32)
            _narrow_features(games, rows, self.inputs, self.actions, scratch, narrow, masks)
        else:
            observations, all_masks = game_array.observe(self.observation, rows, movers)
            _narrow_observations(games, rows, observations, self.inputs, narrow)
            all_masks.take(self.actions, axis=1, out=masks)
        return narrow, masks

    def widen(self, by_action: Floats) -> Floats:
        """Spread the first axis over all 63 actions."""
        wide = np.zeros((NUM_ACTIONS, *by_action.shape[1:]), np.float32)
        wide[self.actions] = by_action
        return wide


@compiled
def _write_row(game: State, observation: Floats, inputs: Ints, row: Floats) -> None:
    for place in range(len(inputs)):
        row[place] = observation[np.uint64(inputs[place])]
    hands = row[len(inputs) :]
    for place in range(len(hands)):
        hands[place] = 0
    for offset in range(1, game.players):
        card = game.hand[seat_after(game, game.mover, offset)]
        if card != NO_CARD:
            hands[(offset - 1) * VALUES + card - 1] = 1


@in_place_kernel
def _narrow_observations(
    games: States, rows: Ints, observations: Floats, inputs: Ints, narrow: Floats
) -> None:
    for index, row in enumerate(rows):
        _write_row(games[row], observations[index], inputs, narrow[index])


@in_place_kernel
def _narrow_features(
    games: States,
    rows: Ints,
    inputs: Ints,
    actions: Ints,
    scratch: Floats,
    narrow: Floats,
    masks: Masks,
) -> None:
    """Each whole observation passes through `scratch`, and so stays in the processor's cache."""
    for index, row in enumerate(rows):
        game = games[row]
        features.write_features(game, game.mover, scratch)
        _write_row(game, scratch, inputs, narrow[index])
        legal = legal_actions(game)
        for place in range(len(actions)):
            masks[index, place] = (legal >> actions[place]) & 1


def _possible_actions(options: Options) -> NDArray[np.int64]:
    in_deck = (True, *(copies > 0 for copies in options.deck))
    return np.flatnonzero(
        [
            in_deck[card] and in_deck[value] and offset < options.num_players
            for card, offset, value in TABLE[:WAIT]
        ]
    )


@functools.lru_cache(maxsize=16)  # a sweep asks again for every run
def _varying_entries(options: Options, observation: str) -> NDArray[np.int64]:
    """Survey random play. With two players, half of "features" is constant."""
    game_array = GameArray(options, _SURVEY_GAMES, kinds=[observation])
    rows, generator = game_array.all_rows, np.random.default_rng(0)
    game_array.start(rows, spread_seeds(0, _SURVEY_GAMES))
    reference = game_array.observe(observation, rows, game_array.actors(rows))[0][0]
    varies, has_choice = np.zeros(len(reference), np.bool_), False
    for _ in range(_SURVEY_STEPS):
        observations, masks = game_array.observe(observation, rows, game_array.actors(rows))
        varies |= (observations != reference).any(axis=0)
        has_choice |= bool(masks.sum() > len(masks))
        _, done = game_array.play(rows, sample_actions(masks, generator))
        game_array.start(done.nonzero()[0])
    if not has_choice:
        raise OnzeError("with this deck every move is forced, so there is nothing to learn")
    return np.flatnonzero(varies)


class ActorCritic(nn.Module):
    """The critic sees hidden cards and values every seat. The actor sees only its observation."""

    def __init__(self, view: View, hidden: Sequence[int], seed: int) -> None:
        super().__init__()
        self._view, generator = view, torch.Generator().manual_seed(seed)
        self.actor = _relu_layers([len(view.inputs), *hidden], generator)
        self.critic = _relu_layers([view.size, *hidden], generator)
        self.action_head = _orthogonal_layer(hidden[-1], len(view.actions), 0.01, generator)
        self.value_head = _orthogonal_layer(hidden[-1], view.options.num_players, 0.1, generator)
        self.requires_grad_(False)

    def perceptrons(self, bfloat16: bool) -> tuple["Perceptron", "Perceptron"]:
        """The passes to the logits, and to each seat's value, starting with the mover's."""
        kind = torch.bfloat16 if bfloat16 else torch.float32
        actor = Perceptron([*self.actor, self.action_head], kind, kind)
        # Advantages are small differences of values, so those are never rounded.
        critic = Perceptron([*self.critic, self.value_head], kind, torch.float32)
        return actor, critic

    def export(self) -> NetworkPolicy:
        """The actor alone, in NumPy."""
        view = self._view
        *layers, (weight, bias) = linear_layers([*self.actor, self.action_head])
        layers.append((view.widen(weight), view.widen(bias)))
        return NetworkPolicy(layers, "relu", view.observation, view.options, view.inputs)


def _relu_layers(widths: Sequence[int], generator: torch.Generator) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        layers.extend([_orthogonal_layer(inputs, outputs, math.sqrt(2), generator), nn.ReLU()])
    return layers


def _orthogonal_layer(
    inputs: int, outputs: int, gain: float, generator: torch.Generator
) -> nn.Linear:
    with torch.random.fork_rng(devices=[]):  # a new layer draws from the global generator
        layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain, generator)
    nn.init.zeros_(layer.bias)
    return layer


class Perceptron:
    """The forward and the backward pass through ReLU layers, with a row for each decision."""

    def __init__(self, modules: Sequence[nn.Module], hidden_type: dtype, head_type: dtype) -> None:
        self._layers = [module for module in modules if isinstance(module, nn.Linear)]
        self._types = [*(hidden_type for _ in self._layers[1:]), head_type]

    def forward(self, rows: Floats) -> tuple[Floats, list[Tensor]]:
        """A row of outputs for each row, and the layers' inputs, which `backward` uses up."""
        inputs: list[Tensor] = []
        values = self._padded(rows, self._types[0])
        for layer, kind in zip(self._layers, self._types, strict=True):
            inputs.append((values.relu_() if inputs else values).to(kind))
            values = linear(inputs[-1], layer.weight.to(kind), layer.bias.to(kind))
        return values[: len(rows)].float().numpy(force=True), inputs

    def backward(self, inputs: list[Tensor], at_outputs: Floats) -> dict[Tensor, Tensor]:
        """From the gradient at the outputs to that at each parameter."""
        above, gradients = self._padded(at_outputs, self._types[-1]), {}
        for layer in reversed(self._layers):
            below = inputs.pop()
            above = above.to(below.dtype)
            gradients[layer.weight], gradients[layer.bias] = above.T.mm(below), above.sum(dim=0)
            if inputs:  # the sign is ReLU's slope
                above = above.mm(layer.weight.to(below.dtype)).mul_(below.sign_())
        return gradients

    def _padded(self, rows: Floats, kind: dtype) -> Tensor:
        """Zeros make up a round number of rows: torch builds a bfloat16 product for each shape."""
        count = -(-len(rows) // 64) * 64
        padded = self._layers[0].weight.new_empty((count, rows.shape[1]), dtype=kind)
        padded[: len(rows)], padded[len(rows) :] = torch.from_numpy(rows), 0
        return padded
