"""What every request must pass before a route sees it: Host, Origin and the size of its body."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import is_loopback


@dataclass
class RequestChecks:
    """ASGI middleware that refuses a bad Host or Origin, and a body that is too large."""

    app: ASGIApp
    hosts: Collection[str] | None  # Besides loopback. None allows any.
    origins: Collection[str]
    max_body: int
    on_request: Callable[[], None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        self.on_request()
        headers = Headers(scope=scope)
        try:
            self._check_source(headers)
            first = [await self._body(headers, receive)]
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code)
            return await answer(scope, receive, send)

        async def replay() -> Message:
            return first.pop() if first else await receive()

        async def mark(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
                MutableHeaders(scope=message).update(added)
            await send(message)

        return await self.app(scope, replay, mark)

    def _check_source(self, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = re.sub(r":\d+$", "", host)
        if not (self.hosts is None or name in self.hosts or is_loopback(name.strip("[]"))):
            raise HTTPException(403, "This Host is not allowed. See --allow-host, or hosts=.")
        # A proxy may rewrite Host, and then only the browser can tell that the page is ours.
        own = headers.get("sec-fetch-site") == "same-origin"
        if not own and origin not in (None, f"http://{host}", f"https://{host}", *self.origins):
            raise HTTPException(403, "This Origin is not allowed. See --allow-origin, or origins=.")

    async def _body(self, headers: Headers, receive: Receive) -> Message:
        declared, body = headers.get("content-length", ""), bytearray()
        while max(len(body), int(declared) if declared.isdecimal() else 0) <= self.max_body:
            message = await receive()
            body += message.get("body", b"")
            if not message.get("more_body") and len(body) <= self.max_body:
                return {**message, "body": bytes(body)}
        raise HTTPException(413, f"The request's body is larger than {self.max_body:,} bytes.")
