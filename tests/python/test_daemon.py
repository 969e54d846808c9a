"""The daemon as its operator sees it: options, sockets, metrics, limits on connections, stopping."""

import contextlib
import http.client
import os
import re
import resource
import socket
import stat
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import augd
from programs import AUGCTL, AUGD, answers, eventually, free_ports, output_of, running
from test_protocol import Connection

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)


def refusal(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=20, **options)
    assert done.returncode != 0
    return done.stderr


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def processor_ns(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) * 1e9 / os.sysconf("SC_CLK_TCK")


def wake_ups(pid):
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    return sum(int(count) for text in texts for count in re.findall(r"ctxt_switches:\s*(\d+)", text))


def fetch(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--cache", "16"], "needs a unit"),
        (["--memory", "lots"], "such as 512M"),
        (["--memory", "1M"], "at least 16M"),
        (["--threads", "0"], "from 1 to"),
        (["--engine", "cuda"], "auto, cpu or vulkan"),
        (["--engine", "cpu", "--require-gpu"], "rules out"),
        (["--listen"], "needs a value"),
        (["--fast\nFORGED"], "--fast\\x0aFORGED"),
        (["--listen", "unix:/tmp/" + "x" * 110], "107"),
        (["--listen", "tcp:0.0.0.0:0"], "needs --key-file"),
        (["--listen", "tcp:[::]:0"], "needs --key-file"),
    ],
)
def test_mistakes_stop_it_by_name(arguments, words):
    assert words in refusal(AUGD, *arguments)


def test_sizes_read_as_people_write_them():
    with augd.serve("--engine", "cpu", "--memory", "1.5GiB", "--cache", "64m") as server:
        stats = augd.connect(server.address).stats()
    assert (stats["memory_limit"], stats["cache_capacity"]) == (3 << 29, 64 << 20)


def test_an_inherited_socket_beyond_loopback_needs_a_key():
    with socket.socket() as inherited:
        inherited.bind(("0.0.0.0", 0))  # and never listens
        script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" 3<&0'
        assert "needs --key-file" in refusal("sh", "-c", script, AUGD, stdin=inherited)


def test_a_socket_is_private_exclusive_and_replaced_only_when_stale(tmp_path):
    path = tmp_path / "socket"
    command = AUGD, "--engine", "cpu", "--listen", f"unix:{path}"
    for _ in range(2):  # the first one is killed, and leaves its socket behind
        with running(*command, umask=0):
            eventually(lambda: answers(path))
            assert stat.S_IMODE(path.stat().st_mode) == 0o660
            assert "another augd" in refusal(*command)
    path.unlink()
    path.write_text("precious")
    assert "not a socket" in refusal(*command)
    assert path.read_text() == "precious"


def test_metrics_count_and_health_answers():
    (port,) = free_ports(1)
    with augd.serve("--engine", "vulkan", "--metrics", f"127.0.0.1:{port}") as server:
        client = augd.connect(server.address)
        client.augment(IMAGES, "cifar")
        assert fetch(port, "/health") == (200, "ok\n")
        assert fetch(port, "/other")[0] == 404
        text = fetch(port, "/metrics")[1]
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r'augd_\w+(\{(\w+="([^"\\]|\\.)*",?)+\})? [-+.\de]+', line) for line in lines)
    values = {re.match(r"\w+", line)[0]: float(line.split()[-1]) for line in lines}
    assert values["augd_samples_vulkan_total"] == values["augd_client_samples_vulkan_total"] == len(IMAGES)
    assert set(values) == set(re.findall(r"# TYPE (\w+)", text)), "a series has lost its statistic"
    assert '=""' not in text
    assert values["augd_device_up"] == values["augd_connections"] == 1


def test_sigterm_finishes_open_calls_and_takes_no_more(tmp_path):
    path = tmp_path / "socket"
    with running(AUGD, "--engine", "cpu", "--listen", f"unix:{path}") as daemon:
        eventually(lambda: answers(path))
        client = augd.connect(f"unix:{path}")
        blur = {"op": "gaussian_blur", "kernel_size": 31, "sigma": 8}
        slow = [{"op": "resize", "size": [1500, 1500]}, blur, {"op": "resize", "size": [8, 8]}]
        pending = client.submit([IMAGES[0]] * 40, slow)
        assert client.stats()["requests"] == 1
        daemon.terminate()
        assert pending.wait().images.shape == (40, 3, 8, 8)
        assert daemon.wait(20) == 0
    assert not list(tmp_path.iterdir())


def test_descriptors_sent_by_a_client_are_not_kept():
    with augd.serve("--engine", "cpu") as server, open(os.devnull) as file:
        connection = Connection(server.address)
        before = descriptors(server.pid)
        body = b"\x82\xa4type\xa5stats\xa2id\x01"
        for _ in range(20):
            socket.send_fds(connection.socket, [struct.pack(">I", len(body)) + body], [file.fileno()] * 10)
            assert connection.receive()["type"] == "json"
        assert descriptors(server.pid) == before


def test_regions_cannot_be_resized_or_named_by_another_client(server):
    owner, other = Connection(server.address, shared=True), Connection(server.address, shared=True)
    owner.send(type="region", id=1, size=4096)
    _, (descriptor,), _, _ = socket.recv_fds(owner.socket, 999, 1)
    with pytest.raises(PermissionError):
        os.ftruncate(descriptor, 0)
    os.close(descriptor)

    def reply(connection, offset):
        image = {"shape": [2, 2, 3], "shared": [1, offset, 12]}
        return connection.call(type="augment", id=2, samples=[{"image": image}], seeds=[0], recipe=[])["type"]

    assert [reply(owner, 0), reply(other, 0), reply(owner, 2**64 - 4)] == ["results", "error", "error"]


def test_outputs_of_varying_size_settle_on_a_few_regions():
    with augd.serve("--engine", "cpu", "--memory", "64M") as server:
        client = augd.connect(server.address)
        for side in [1100, 600, 300] * 10:  # too unlike to suit each other, and too large to fit together
            assert client.augment(IMAGES[:1], [{"op": "resize", "size": side}]).images.shape[-1] == side
        assert client.stats()["regions_created"] <= 3


@pytest.fixture
def cramped(tmp_path):
    """256 open files leave room for 100 connections and 25 handshakes. One user may have half of each."""
    path, key, (port,) = tmp_path / "socket", tmp_path / "key", free_ports(1)
    output_of(AUGCTL, "keygen", key)
    flags = "--listen", f"unix:{path}", "--listen", f"tcp:127.0.0.1:{port}", "--key-file", key
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))  # noqa: E731
    with running(AUGD, "--engine", "cpu", "--threads", "512", *flags, preexec_fn=limit):
        eventually(lambda: answers(path))
        addresses = {"unix": f"unix:{path}", "tls": f"tcp:127.0.0.1:{port}"}
        yield (lambda kind: augd.connect(addresses[kind], key_file=key)), port


@pytest.mark.parametrize("kind", ["unix", "tls"])
def test_connections_at_and_past_the_limit(cramped, kind):
    connect, _ = cramped
    clients = [connect(kind)]
    eventually(lambda: clients[0].stats()["connections"] == 1)
    clients += [connect(kind) for _ in range(49)]
    with pytest.raises(augd.LimitError, match="limited to 50 connections"):
        connect(kind)
    clients.pop().close()
    eventually(lambda: clients[0].stats()["connections"] == 49)
    assert len(connect(kind).augment(IMAGES, "cifar").images) == len(IMAGES)


def test_peers_without_the_key_keep_no_client_out(cramped):
    connect, port = cramped
    watcher = connect("unix")
    with contextlib.ExitStack() as stack:
        for source in ["127.0.0.2", "127.0.0.3"] * 50:
            stack.enter_context(socket.create_connection(("127.0.0.1", port), source_address=(source, 0)))
        eventually(lambda: watcher.stats()["connections_refused"] > 0)
        for kind in "unix", "tls":
            assert len(connect(kind).augment(IMAGES, "cifar").images) == len(IMAGES)


def test_a_client_that_never_reads_ties_up_few_descriptors():
    with augd.serve("--engine", "cpu") as server:
        greedy = Connection(server.address, shared=True)
        before = descriptors(server.pid)
        greedy.socket.settimeout(0.5)
        with contextlib.suppress(TimeoutError):
            for region in range(1, 20_000):
                greedy.send(type="region", id=region, size=1)
                greedy.send(type="release", drop=[region])
        assert descriptors(server.pid) < before + 10


def test_frames_of_many_values_do_not_hold_up_the_loop():
    count = 5000
    samples = [{"image": {"shape": [1, 1, 1], "data": bytes([i % 256])}} for i in range(count)]
    call = {"samples": samples, "seeds": [0] * count, "dtype": "uint8"}
    with augd.serve("--engine", "cpu") as server:
        connection, watcher = Connection(server.address), augd.connect(server.address)
        pixels = [each["views"][0]["image"]["data"] for each in connection.augment(**call, recipe=[])]
        assert pixels == [sample["image"]["data"] for sample in samples]

        before, spent = watcher.stats()["loop_ns"], processor_ns(server.pid)
        for _ in range(5):
            reply = connection.call(type="augment", id=1, **call, recipe=[None] * 4_000_000)
            assert reply["status"] == "over_limit"
        assert watcher.stats()["loop_ns"] - before < (processor_ns(server.pid) - spent) / 3

        assert "id" not in connection.call(type="stats", seeds=[0] * 100_000)
        with pytest.raises(EOFError):
            connection.receive()
        Connection(server.address).send(type="augment", id=1, **call, recipe=[None] * 4_000_000)
        eventually(lambda: (stats := watcher.stats())["connections"] == 1 and stats["memory"] < 10_000)


def test_a_sample_too_large_for_a_frame_ends_its_request():
    huge = [{"op": "pad", "padding": [0, 0, 16383, 16383]}]  # 1 GiB as float32
    slow = [{"op": "resize", "size": 1000}, {"op": "gaussian_blur", "kernel_size": 31, "sigma": 8}]
    slow += [{"op": "resize", "size": 8}]
    samples = [
        {"image": {"shape": [1, 1, 1], "data": b"1"}, "drawn": each} for each in [huge] + [slow] * 2000
    ]
    with augd.serve("--engine", "cpu", "--threads", "1", "--memory", "16G") as server:
        connection, watcher = Connection(server.address), augd.connect(server.address)
        reply = connection.call(type="augment", id=1, samples=samples, seeds=[0] * len(samples))
        assert "frame limit" in reply["message"]
        eventually(lambda: watcher.stats()["queued"] == 0)
        assert watcher.stats()["cancelled"] == 1
        assert connection.call(type="stats", id=2)["type"] == "json"


def test_a_private_daemon_does_not_speak_for_its_parents_service(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        with augd.serve("--engine", "cpu"):
            pass
        with pytest.raises(BlockingIOError):
            manager.recv(99, socket.MSG_DONTWAIT)


def test_a_connection_waits_while_descriptors_run_out():
    with augd.serve("--engine", "cpu") as server, socket.socket(socket.AF_UNIX) as waiting:
        usual = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        waiting.connect(server.address.removeprefix("unix:"))
        body = b"\x82\xa4type\xa5hello\xa7version\x01"
        waiting.sendall(struct.pack(">I", len(body)) + body)
        time.sleep(0.2)
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, usual)
        assert b"hello" in waiting.recv(999)


def test_an_idle_daemon_sleeps_and_is_small():
    with augd.serve() as server:
        client = augd.connect(server.address)
        has_device = any(device["up"] for device in client.stats()["devices"])

        def sleeps():
            before = wake_ups(server.pid)
            time.sleep(0.5)
            return wake_ups(server.pid) == before

        eventually(sleeps)
        resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        assert has_device or int(resident[1]) < 30_000
