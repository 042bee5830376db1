"""What the link needs of a client, whether Redis runs alone, under Sentinel or as a cluster."""

from collections.abc import Sequence
from typing import Any, Protocol

from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

Command = tuple[Any, ...]

# Defaults, which the address's own options override. The link does the retrying.
OPTIONS: dict[str, Any] = {
    "decode_responses": True,
    "protocol": 2,
    "retry": Retry(NoBackoff(), 0),
    "socket_connect_timeout": 3,
}


class Client(Protocol):
    """Connections to Redis, for one event loop. Each method makes one attempt."""

    async def write(self, command: Command) -> Any:
        """Send a command that a replica would refuse."""

    async def read(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands in one round trip. A demoted primary's answers are not accepted."""

    async def settings(self, name: str) -> list[dict[str, str]]:
        """The reply of each primary to CONFIG GET."""

    def url_for(self, key: str) -> str:
        """The URL, in pydocket's form, of the server that holds this key now."""

    async def aclose(self) -> None: ...
