"""The Python client's lifetimes: daemons, kept results, threads, signals, forks and pickles."""

import contextlib
import functools
import multiprocessing
import os
import pickle
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from torch.utils.data import DataLoader

import augd

NOISE = [{"op": "gaussian_noise"}]
SAME = {"dtype": "uint8", "layout": "hwc"}


def flat(value, side=32):
    return np.full((1, side, side, 3), value % 256, np.uint8)


def descriptor_count():
    return len(os.listdir("/proc/self/fd"))


@contextlib.contextmanager
def paused(server):
    os.kill(server.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def test_results_outlive_their_client_and_server():
    with augd.serve("--engine", "cpu", "--threads", 1) as server, augd.connect(server.address) as client:
        row = client.augment(flat(7), [], **SAME).images[0, 5]
    assert (row == 7).all()
    assert not os.path.exists(f"/proc/{server.pid}")
    with pytest.raises(augd.Error, match="closed"):
        client.stats()
    with pytest.raises(augd.UnavailableError):
        augd.connect(server.address)


def test_a_daemon_that_cannot_start_is_an_error():
    with pytest.raises(augd.Error):
        augd.serve("--no-such-option")


def test_the_address_may_come_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("AUGD_ADDRESS", server.address)
    assert augd.connect().address == server.address


def test_two_thousand_results_kept_with_few_descriptors(server):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with augd.connect(server.address) as client:
            kept = [client.augment(flat(0, 128), [], **SAME).images]
            descriptors = descriptor_count()
            kept += [client.augment(flat(value, 128), [], **SAME).images for value in range(1, 2000)]
            assert descriptor_count() <= descriptors
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert all((images == value % 256).all() for value, images in enumerate(kept))


def test_threads_share_a_client(client):
    def echoes(value):
        return (client.augment(flat(value), [], **SAME).images == value % 256).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(echoes, range(800)))


@pytest.fixture
def ctrl_c():
    """A shell's background jobs inherit an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_and_timeouts_leave_a_request_running(server, client, ctrl_c):
    client.augment(flat(0), [])
    with paused(server):
        pending = client.submit(flat(3), [], **SAME)
        with pytest.raises(augd.TimedOutError):
            pending.wait(timeout=0.01)
        # The timer's thread runs only if the wait has released the GIL.
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            pending.wait()
        assert not pending.done()
    assert (pending.wait().images == 3).all()


def test_ctrl_c_ends_any_other_call(server, client, ctrl_c):
    with paused(server), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        client.stats()
    assert "samples_cpu" in client.stats()


def test_clients_and_results_survive_pickling(client):
    result = pickle.loads(pickle.dumps(client)).augment(flat(9), [], **SAME)
    assert (pickle.loads(pickle.dumps(result)).images == 9).all()


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not function()))
    child.start()
    return child


def test_a_child_that_drops_a_result_does_not_free_the_parents(client):
    kept = [client.augment(flat(1), [], **SAME)]

    def drop_and_work():
        kept.clear()
        return (client.augment(flat(2), [], **SAME).images == 2).all()

    child = in_child(drop_and_work)
    child.join()
    later = [client.augment(flat(3), [], **SAME) for _ in range(20)]
    assert child.exitcode == 0 and (kept[0].images == 1).all() and (later[-1].images == 3).all()


def test_a_parent_that_drops_a_result_does_not_overwrite_the_childs(server):
    client = augd.connect(server.address)
    kept = [client.augment(flat(1), [], **SAME)]
    reused = multiprocessing.get_context("fork").Event()
    child = in_child(lambda: reused.wait() and (kept[0].images == 1).all())
    kept.clear()
    for _ in range(20):
        client.augment(flat(3), [], **SAME)
    reused.set()
    child.join()
    assert child.exitcode == 0


def collate(client, values):
    result = client.augment(np.concatenate([flat(value) for value in values]), NOISE)
    return values, result.seeds, result.images


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_client_works_in_a_data_loaders_collate_fn(client, start_method):
    client.augment(flat(0), NOISE)
    collate_fn = functools.partial(collate, client)
    loader = DataLoader(
        range(16), 4, num_workers=2, collate_fn=collate_fn, multiprocessing_context=start_method
    )
    batches = list(loader)
    assert len({seed for _, seeds, _ in batches for seed in seeds}) == 16
    for values, seeds, images in batches:
        again = client.augment(np.concatenate([flat(value) for value in values]), NOISE, seeds=seeds)
        np.testing.assert_array_equal(images, again.images)
