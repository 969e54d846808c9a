"""The Debian package, the systemd units and the HAProxy configuration, each with the real tool."""

import contextlib
import os
import re
import shutil
import signal
import socket

import numpy as np
import pytest
from PIL import Image

import augd
import augd.torch
from programs import AUGCTL, AUGD, BUILD, ROOT, answers, eventually, free_ports, output_of, running

IMAGES = np.random.default_rng(0).integers(0, 256, (200, 48, 48, 3), np.uint8)
SYSTEM_PATH = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}


def dpkg(root, *arguments):
    force = "--force-depends,not-root,script-chrootless"
    output_of("dpkg", f"--root={root}", f"--log={root}/log", force, *arguments, env=SYSTEM_PATH)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    for old in BUILD.glob("augd_*.deb"):
        old.unlink()
    output_of("make", "deb", f"BUILD={BUILD.relative_to(ROOT)}", cwd=ROOT)
    root = tmp_path_factory.mktemp("root")
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg(root, "--install", *BUILD.glob("augd_*.deb"))
    yield root
    dpkg(root, "--purge", "augd")
    assert not [*root.glob("etc/**/augd*"), *root.glob("usr/**/*aug*")]


def test_the_package_makes_its_user_and_enables_its_socket(installed):
    assert re.search("^augd:", (installed / "etc/passwd").read_text(), re.M)
    assert (installed / "etc/systemd/system/sockets.target.wants/augd.socket").is_symlink()
    assert "--recipe" in output_of("zcat", installed / "usr/share/man/man1/augctl.1.gz").replace("\\-", "-")


def test_the_units_verify_and_are_well_sandboxed(installed, tmp_path):
    units = installed / "lib/systemd/system"
    shutil.copy(units / "augd.socket", tmp_path)
    service = tmp_path / "augd.service"
    service.write_text((units / "augd.service").read_text().replace("=/usr/bin/", f"={installed}/usr/bin/"))
    output_of("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *tmp_path.iterdir())
    report = output_of("systemd-analyze", "security", "--offline=true", service)
    assert float(re.search(r"exposure level for augd.service: ([\d.]+)", report)[1]) <= 2.5


def test_the_c_example_builds_through_pkg_config(installed, server, tmp_path):
    (library,) = installed.glob("usr/lib/*/pkgconfig")
    environment = {
        **os.environ,
        "PKG_CONFIG_SYSROOT_DIR": str(installed),
        "PKG_CONFIG_LIBDIR": str(library),
        "LD_LIBRARY_PATH": str(library.parent),
        "AUGD_ADDRESS": server.address,
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "augd", env=environment).split()
    output_of("cc", installed / "usr/share/doc/augd/examples/augment.c", *flags, "-o", tmp_path / "augment")
    Image.fromarray(IMAGES[0]).save(tmp_path / "a.png")
    assert output_of(tmp_path / "augment", tmp_path / "a.png", env=environment).startswith(
        "1 x 3 x 224 x 224"
    )


def test_activation_readiness_watchdog_and_stop(client, tmp_path):
    path = tmp_path / "socket"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(20)
        settings = f"-ENOTIFY_SOCKET={tmp_path}/notify", "-EWATCHDOG_USEC=200000"
        with running("systemd-socket-activate", "-l", path, *settings, AUGD, "--engine", "cpu") as daemon:
            eventually(lambda: answers(path))
            with augd.connect(f"unix:{path}") as activated:
                ours, theirs = (c.augment(IMAGES[:2], "cifar", seeds=[1, 2]) for c in (activated, client))
            assert np.array_equal(ours.images, theirs.images)
            assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            daemon.terminate()
            assert daemon.wait(20) == 0
            eventually(lambda: manager.recv(99) == b"STOPPING=1")
    assert path.exists(), "the socket is systemd's"


def epoch(client):
    return augd.torch.Loader(list(zip(IMAGES, range(200))), "cifar", batch_size=10, seed=5, client=client)


def test_a_daemon_killed_behind_haproxy_changes_nothing(client, tmp_path):
    front, *ports = free_ports(5)
    text = (ROOT / "deploy/haproxy.cfg").read_text().replace("bind :7464", f"bind 127.0.0.1:{front}")
    output_of(AUGCTL, "keygen", tmp_path / "key")
    with contextlib.ExitStack() as stack:
        daemons = []
        for name, port, health in zip(("gpu1", "gpu2"), ports[:2], ports[2:]):
            text = text.replace(f"{name}.example.org:7464 port 9464", f"127.0.0.1:{port} port {health}")
            flags = "--listen", f"tcp:127.0.0.1:{port}", "--metrics", f"127.0.0.1:{health}"
            daemons.append(
                stack.enter_context(augd.serve(*flags, "--engine", "cpu", "--key-file", tmp_path / "key"))
            )
        assert "example.org" not in text
        (tmp_path / "haproxy.cfg").write_text(text)
        stack.enter_context(running("haproxy", "-db", "-f", tmp_path / "haproxy.cfg", env=SYSTEM_PATH))
        eventually(lambda: answers(front))

        def samples_made_by(daemon):
            with augd.connect(daemon.address, key_file=tmp_path / "key") as direct:
                return direct.stats()["samples_cpu"]

        proxied = stack.enter_context(augd.connect(f"tcp:127.0.0.1:{front}", key_file=tmp_path / "key"))
        for step, (ours, theirs) in enumerate(zip(epoch(proxied), epoch(client), strict=True)):
            assert all(a.equal(b) for a, b in zip(ours, theirs))
            if step == 5:
                spare, serving = sorted(daemons, key=samples_made_by)
                os.kill(serving.pid, signal.SIGKILL)
        assert samples_made_by(spare) > 0
