"""What people start: the command line, and the HTTP service as an app that can be mounted."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .web.application import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .web.application import create_app  # FastAPI is an extra, and slow to import.

    return create_app
