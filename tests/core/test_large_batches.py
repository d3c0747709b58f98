"""`out=` and `threads=` make a `GameBatch` faster, and change nothing else."""

import copy
import multiprocessing
import os
import pickle
import signal
import threading

import numpy as np
import pytest

import onze
from onze.core.batch import share_rows

KINDS = ["features", "history", "match_history"]


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    monkeypatch.setattr("onze.core.batch.ROWS_A_SHARE", 7)


def lowest_actions(step):
    return step.masks.argmax(axis=1)


def spoiled(step):
    for array in step:
        array.view(np.uint8)[...] = 0xFF
    return step


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"num_players": 4, "reward": "points"}])
def test_threads_and_spoiled_arrays_give_the_same_steps(kind, options):
    plain = onze.GameBatch(30, observation=kind, target_score=15, **options)
    fast = onze.GameBatch(30, observation=kind, target_score=15, threads=3, **options)
    expected, out, generator = plain.reset(), fast.reset(), np.random.default_rng(0)
    endings = 0
    for _ in range(40):
        actions = onze.sample_actions(expected.masks, generator)
        expected, step = plain.step(actions), fast.step(actions, out=spoiled(out))
        assert all(given is returned for given, returned in zip(out, step, strict=True))
        assert [array.tobytes() for array in step] == [array.tobytes() for array in expected]
        endings += step.done.sum()
    assert endings > 10


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_in_a_batch_of_several_blocks_shows_every_game(kind):
    batch = onze.GameBatch(600, observation=kind)
    first = batch.reset()
    step = batch.step(lowest_actions(first), out=spoiled(first))
    assert np.array_equal(step.observations, batch.observe(kind))


@pytest.mark.parametrize("kind", ["features", "history"])
def test_a_batch_that_outgrows_the_cache_plays_as_a_small_one(kind):
    small = onze.GameBatch(30, observation=kind, target_score=15)
    large = onze.GameBatch(8000, observation=kind, target_score=15)
    expected, step = small.reset(), large.reset()
    assert step.observations.nbytes > 8 * 2**20  # past which games go one by one
    for _ in range(20):
        expected = small.step(lowest_actions(expected))
        step = large.step(lowest_actions(step), out=spoiled(step))
        assert [array[:30].tobytes() for array in step] == [array.tobytes() for array in expected]
    assert np.array_equal(step.observations, large.observe(kind))


def test_the_actions_may_lie_in_the_arrays_that_are_filled():
    batch = onze.GameBatch(30, threads=2)
    step = batch.reset()
    expected = copy.deepcopy(batch).step(lowest_actions(step))
    step.actors[:] = lowest_actions(step)
    np.testing.assert_equal(batch.step(step.actors, out=step), expected)


def test_steps_fill_the_rows_of_a_rollout_buffer(tmp_path):
    batch = onze.GameBatch(4)
    step, twin = batch.reset(), copy.deepcopy(batch)
    buffers = [np.empty((3, *array.shape), array.dtype) for array in step]
    buffers[1] = np.memmap(tmp_path / "observations", np.float32, "w+", shape=buffers[1].shape)
    for time in range(3):
        actions = lowest_actions(step)
        step = batch.step(actions, out=[buffer[time] for buffer in buffers])
        np.testing.assert_equal([buffer[time] for buffer in buffers], list(twin.step(actions)))


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1)


@pytest.mark.parametrize(
    ("misfit", "message"),
    [
        (lambda step: step.observations, "out must be a Step, with its 6 arrays"),
        (lambda step: step[:5], "out must be a Step"),
        (lambda step: step._replace(done=[False] * 30), "out.done must be a NumPy array, not list"),
        (lambda step: step._replace(done=np.ma.array(step.done)), "not MaskedArray"),
        (lambda step: onze.GameBatch(29).reset(), r"actors must have shape \(30,\), not \(29,\)"),
        (lambda step: onze.GameBatch(30, num_players=3).reset(), "out.rewards must have shape"),
        (lambda step: onze.GameBatch(30, 0, "history").reset(), "observations must have shape"),
        (lambda step: step._replace(masks=step.masks.view("i1")), "dtype bool, not int8"),
        (lambda step: step._replace(actors=step.actors.astype(">i8")), "dtype int64, not >i8"),
        (lambda step: step._replace(winners=read_only(step.winners)), "out.winners is read-only"),
        (lambda step: step._replace(masks=np.asfortranarray(step.masks)), "C-contiguous"),
        (lambda step: step._replace(done=np.zeros(60, bool)[::2]), "C-contiguous"),
        (lambda step: step._replace(actors=unaligned(step.actors)), "aligned"),
        (lambda step: step._replace(done=step.masks[3, :30]), "out.masks and out.done must not"),
    ],
)
def test_arrays_that_do_not_fit_are_named_and_nothing_changes(misfit, message):
    batch = onze.GameBatch(30, threads=2)
    step = batch.reset()
    before = copy.deepcopy((step, batch.state()))
    with pytest.raises(onze.OnzeError, match=message):
        batch.step(lowest_actions(step), out=misfit(step))
    np.testing.assert_equal((step, batch.state()), before)


@pytest.mark.parametrize("kind", KINDS)
def test_an_illegal_action_in_the_last_share_changes_no_game_and_no_array(kind):
    batch = onze.GameBatch(30, observation=kind, threads=4)
    step = batch.step(lowest_actions(batch.reset()))
    twin, before = copy.deepcopy((batch, step))
    with pytest.raises(onze.IllegalActionError, match="62 is illegal in game 29"):
        batch.step([*lowest_actions(step)[:-1], 62], out=step)
    np.testing.assert_equal(step, before)
    np.testing.assert_equal(batch.step(lowest_actions(step)), twin.step(lowest_actions(step)))


@pytest.mark.parametrize("count", [0, -1, 1.5, True, None, "many", 10**6])
def test_a_bad_number_of_threads_is_named(count):
    with pytest.raises(onze.OnzeError, match="threads"):
        onze.GameBatch(2, threads=count)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")  # other tests' libraries may have left threads
def test_a_batch_that_has_used_threads_plays_on_when_pickled_or_forked():
    batch = onze.GameBatch(30, threads=2)
    actions = lowest_actions(batch.step(lowest_actions(batch.reset())))
    twin = pickle.loads(pickle.dumps(batch))
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send(batch.step(actions)), daemon=True
    )
    child.start()
    assert ours.poll(120)
    expected = batch.step(actions)
    np.testing.assert_equal([ours.recv(), twin.step(actions)], [expected, expected])
    child.join()


def test_shares_run_side_by_side_and_leave_no_thread_behind():
    both_at_work, before = threading.Barrier(2, timeout=60), set(threading.enumerate())
    share_rows(lambda start, stop: both_at_work.wait(), 14, 2)
    assert set(threading.enumerate()) <= before


def test_a_small_batch_starts_no_thread():
    calls = []
    share_rows(lambda *rows: calls.append((rows, threading.current_thread())), 13, 8)
    assert calls == [((0, 13), threading.current_thread())]


def test_a_failure_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        share_rows(lambda start, stop: 1 / (start - 14), 30, 2)


def test_ctrl_c_leaves_no_row_undone():
    done, interrupted, before = [], threading.Event(), set(threading.enumerate())

    def interrupt(*_):
        if not interrupted.is_set():
            interrupted.set()
            raise KeyboardInterrupt

    def work(start, stop):
        while start == 7 and not interrupted.is_set():  # Python can miss one just before a wait
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(0.05)
        done.extend(range(start, stop))

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            share_rows(work, 700, 2)
    finally:
        signal.signal(signal.SIGINT, previous)
    for thread in set(threading.enumerate()) - before:  # one that Ctrl-C met as it started
        if thread.is_alive():
            thread.join(60)
    assert sorted(done) == list(range(700))
