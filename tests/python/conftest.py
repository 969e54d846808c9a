"""Private daemons shared by the whole test session. Tests that kill or configure one start their own."""

import pytest

import augd


@pytest.fixture(scope="session")
def server():
    with augd.serve("--engine", "cpu") as daemon:
        yield daemon


@pytest.fixture(scope="session")
def client(server):
    with augd.connect(server.address) as connection:
        yield connection


@pytest.fixture(scope="session")
def vulkan_server():
    with augd.serve("--engine", "vulkan") as daemon:
        yield daemon


@pytest.fixture(scope="session")
def vulkan_client(vulkan_server):
    with augd.connect(vulkan_server.address) as connection:
        yield connection
