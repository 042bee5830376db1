"""Authentication: works out who sent a request, and whether they are an operator."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from secrets import compare_digest
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from .service import LOCAL, Caller, Service

Identify = Callable[[Request], str | Awaitable[str | None] | None]


@dataclass(frozen=True)
class Access:
    """The two functions that identify users and operators. With neither, it is `open`."""

    user: Identify | None
    operator: Identify | None

    @property
    def open(self) -> bool:
        return self.user is None and self.operator is None

    async def caller(self, request: Request) -> Caller:
        if self.open:
            if request.client and is_loopback(request.client.host):
                return LOCAL
            raise HTTPException(403, "With no token or user=, only this machine is served.")
        user, operator = await _name(self.user, request), await _name(self.operator, request)
        if not (user or operator):
            why = "Sign in, or send a valid token as 'Authorization: Bearer TOKEN'."
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        return Caller(user or operator, operator)


async def _name(identify: Identify | None, request: Request) -> str | None:
    if identify is None:
        return None
    found = await run_in_threadpool(identify, request)  # It may block, on a database.
    name = await found if inspect.isawaitable(found) else found
    if name and not isinstance(name, str):  # `True` would make all callers one owner.
        raise TypeError(f"user= and operator= must return a name or None, not {name!r}.")
    return name or None


class Tokens:
    """Identifies callers by bearer token. Each entry is TOKEN or NAME:TOKEN."""

    def __init__(self, entries: Sequence[str], default_name: str) -> None:
        parts = [entry.rpartition(":") for entry in entries]
        if not all(re.fullmatch("[!-~]+", token) for _, _, token in parts):
            raise ValueError("Write a token as TOKEN or NAME:TOKEN, in ASCII and with no space.")
        self._names = {token.encode(): name or default_name for name, _, token in parts}

    def __call__(self, request: Request) -> str | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        known = self._names.items() if scheme.lower() == "bearer" else ()
        return next((name for token, name in known if compare_digest(given.encode(), token)), None)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


# The scheme is named only so that the OpenAPI document has it.
async def _caller(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> Caller:
    access: Access = request.app.state.access
    return await access.caller(request)


Served = Annotated[Service, Depends(_service)]
Anyone = Annotated[Caller, Depends(_caller)]


async def as_operator(caller: Anyone) -> str:
    if not caller.operator:
        raise HTTPException(403, "This needs an operator's right.")
    return caller.operator


Operator = Annotated[str, Depends(as_operator)]
