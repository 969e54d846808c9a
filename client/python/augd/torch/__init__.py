"""A PyTorch loader whose augmentation runs in the augd server."""

from ._loader import Loader

__all__ = ["Loader"]
