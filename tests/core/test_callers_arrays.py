"""Arrays as callers bring them: bad ones are named, and odd ones compile nothing again."""

import pickle
import random

import numpy as np
import pytest
from numba.extending import is_jitted

import onze
from onze.core import policy, sampling
from onze.core.game_array import GameArray
from onze.core.options import Options
from onze.engine import kernels

MASKS = np.eye(63, dtype=bool)[[4, 10]]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(
        array.shape
    )


ODD_FORMS = [
    read_only,
    unaligned,
    np.asfortranarray,
    lambda array: np.repeat(array, 2, axis=0)[::2],
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: array.astype(np.int16 if array.dtype.kind == "i" else np.float16),
]


def array_forms():
    """How the arrays that the kernels have been compiled for are laid out."""
    modules = policy, sampling, kernels
    functions = [each for module in modules for each in vars(module).values() if is_jitted(each)]
    arguments = [kind for function in functions for each in function.signatures for kind in each]
    arrays = [kind for kind in arguments if hasattr(kind, "layout")]
    return {(array.layout, array.mutable, array.aligned) for array in arrays}


@pytest.mark.parametrize("odd", ODD_FORMS)
def test_an_odd_array_reaches_the_kernels_in_their_own_form(odd):
    forms_before = array_forms()
    for array in policy.checked_rows(odd(np.zeros((2, 5), np.float32)), odd(MASKS), 5):
        assert array.flags.carray
        assert array.dtype in (np.float32, np.bool_)
    for weights in (MASKS, MASKS.astype(np.float32)):
        assert onze.sample_actions(odd(weights), np.random.default_rng(0)).tolist() == [4, 10]
        assert sampling.pick_actions(odd(weights), odd(np.zeros(2))).tolist() == [4, 10]
    answer = policy.ask(lambda rows, masks: odd(masks.astype(np.float32)), None, odd(MASKS))
    assert np.array_equal(answer, MASKS)

    game_array, rows = GameArray(Options.parse({}), 2), odd(np.arange(2))
    game_array.start(rows)
    masks = game_array.observe("features", rows, odd(np.zeros(2, int)))[1]
    game_array.play(rows, odd(masks.argmax(axis=1)))

    assert array_forms() == forms_before | {("C", True, True)}
    versions = [len(each.signatures) for each in vars(sampling).values() if is_jitted(each)]
    assert max(versions) <= 2  # float32 and float64


def test_games_that_arrive_in_read_only_memory_play_on():
    """So they do from Ray's object store."""
    game, batch, buffers = onze.Game(), onze.GameBatch(2), []
    actions = batch.reset().masks.argmax(axis=1)
    data = pickle.dumps((game, batch), protocol=5, buffer_callback=buffers.append)
    game, twin = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    game.apply(3)
    np.testing.assert_equal(twin.step(actions), batch.step(actions))


@pytest.mark.parametrize(
    ("weights", "generator", "message"),
    [
        (MASKS, None, r"generator must be .*default_rng\(0\), not None"),
        (MASKS, 0, "generator must be"),
        (MASKS, random.Random(0), "generator must be"),
        (None, np.random.default_rng(0), "weights must be an array of numbers"),
        ([[1], [1, 2]], np.random.default_rng(0), "weights must be an array of numbers"),
        (MASKS.astype(str), np.random.default_rng(0), "weights must be an array of numbers"),
        (MASKS * 1j, np.random.default_rng(0), "weights must be an array of numbers"),
        (MASKS[0], np.random.default_rng(0), r"shape \(n, 63\)"),
        (MASKS * -1.0, np.random.default_rng(0), "finite and not negative"),
        (MASKS * [[1], [0]], np.random.default_rng(0), "row 1 gives weight to no action"),
    ],
)
def test_sample_actions_names_a_bad_argument(weights, generator, message):
    with pytest.raises(onze.OnzeError, match=message):
        onze.sample_actions(weights, generator)


def test_sample_actions_takes_lists_and_numpys_older_generator():
    assert onze.sample_actions(MASKS.tolist(), np.random.RandomState(0)).tolist() == [4, 10]
