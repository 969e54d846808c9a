"""Private daemons."""

import os
from typing import Self

from . import _native

_PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "augd")


class Server:
    """A daemon that runs until stop(), the end of its `with` block or the end of this process."""

    def __init__(self, arguments: list[bytes]) -> None:
        daemon, self.pid, self.addresses = _native.serve(os.fsencode(_PROGRAM), *arguments)
        self.address = self.addresses[0]
        self._running = [daemon]

    def stop(self) -> None:
        """Lets the daemon finish its work, and waits for it to end."""
        try:
            daemon = self._running.pop()  # atomic, so only one thread stops it
        except IndexError:
            return
        _native.stop(daemon)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<augd.Server {self.pid} at {self.address}>"


def serve(*arguments: str | int | os.PathLike[str]) -> Server:
    """Starts the daemon that comes with this package, with these command-line arguments."""
    return Server([os.fsencode(str(word) if isinstance(word, int) else word) for word in arguments])
