"""Anonymous visitors.

A visitor's browser makes up a random key, and sends it as `Authorization: Visitor KEY`. The key's
digest owns their runs. So no cookie is needed, any server knows them, and the store holds no key.
A new key costs nothing, which is why messages are also counted by network address.
"""

import math
import re
from collections import deque
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import IPv6Address, IPv6Network, ip_address

from fastapi import HTTPException, Request

from ..access import Access
from ..service import Caller
from ..uploads import is_form

OWNER_PREFIX = "visitor:"
WINDOW_SECONDS = 600


@dataclass(frozen=True)
class Visitor(Caller):
    """A caller with no account. They are never an operator."""

    address: str = ""


class PublicAccess(Access):
    """Lets visitors in, besides those with a token. Being on this machine gives no right."""

    @property
    def open(self) -> bool:
        return False

    async def caller(self, request: Request) -> Caller:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "visitor":
            return await super().caller(request)
        if not re.fullmatch(r"[\w-]{32,128}", key, re.ASCII):
            raise HTTPException(401, "A visitor's key is 32 to 128 random letters and digits.")
        # Uploads and AG-UI would let a stranger send 50 MB at a time.
        if not request.scope["path"].startswith("/runs") or is_form(request.headers):
            raise HTTPException(403, "This is not open to visitors.")
        owner = OWNER_PREFIX + sha256(key.encode()).hexdigest()[:32]
        return Visitor(owner, address=network(request.client.host if request.client else ""))


def network(host: str) -> str:
    """What to count a caller under. One IPv6 connection has a whole /64 to choose from."""
    try:
        address = ip_address(host)
    except ValueError:
        return "unknown"
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)


class Limit:
    """Allows each name so many messages in any ten minutes. It counts in this process only."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._times: dict[str | None, deque[float]] = {}  # The longest silent first.

    def wait(self, name: str | None, now: float) -> int:
        """The seconds until this name may send again. 0 if it may now."""
        times = self._times.get(name, ())
        full = len(times) == self.most
        return max(math.ceil(min(times) + WINDOW_SECONDS - now), 0) if full else 0

    def count(self, name: str | None, now: float) -> None:
        self._times[name] = times = self._times.pop(name, deque(maxlen=self.most))
        times.append(now)
        while self._times[silent := next(iter(self._times))][-1] < now - WINDOW_SECONDS:
            del self._times[silent]
