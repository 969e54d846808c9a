"""The client of the augd image-augmentation server. `augd.torch` has the PyTorch loader."""

from . import _native
from ._client import Client, connect
from ._errors import (
    CancelledError,
    DeniedError,
    Error,
    LimitError,
    OutOfMemoryError,
    RecipeError,
    RequestError,
    SampleError,
    TimedOutError,
    UnavailableError,
)
from ._result import Pending, Result
from ._server import Server, serve
from ._torchvision import from_torchvision

__version__ = _native.version
__all__ = [
    "CancelledError",
    "Client",
    "DeniedError",
    "Error",
    "LimitError",
    "OutOfMemoryError",
    "Pending",
    "RecipeError",
    "RequestError",
    "Result",
    "SampleError",
    "Server",
    "TimedOutError",
    "UnavailableError",
    "connect",
    "from_torchvision",
    "serve",
]
