"""What every request must pass before a route sees it: Host, Origin and the size of its body."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...phases.files import LARGEST_TOTAL
from .access import is_loopback
from .uploads import is_form

# Files in base64, and room for a long conversation, since an AG-UI client sends all of it.
MAX_AG_UI_BODY = LARGEST_TOTAL * 4 // 3 + 4 * 2**20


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
            self._check_source(headers, scope["method"])
            if limit := self._upload_limit(scope, headers):
                # Its route reads it, once the caller is known.
                first, receive = [], _limited(headers, receive, limit)
            else:
                first = [await _whole(_limited(headers, receive, self.max_body))]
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

    def _check_source(self, headers: Headers, method: str) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = re.sub(r":\d+$", "", host)
        if not (self.hosts is None or name in self.hosts or is_loopback(name.strip("[]"))):
            raise HTTPException(403, "This Host is not allowed. See --allow-host, or hosts=.")
        # A proxy may rewrite Host, and then only the browser can tell that the page is ours.
        site = headers.get("sec-fetch-site")
        # Any site can post a form with the user's cookies, so a lost Origin must not let it in.
        if origin is None and method == "POST" and site in ("cross-site", "same-site"):
            origin = "null"
        allowed = (None, f"http://{host}", f"https://{host}", *self.origins)
        if site != "same-origin" and origin not in allowed:
            raise HTTPException(403, "This Origin is not allowed. See --allow-origin, or origins=.")

    def _upload_limit(self, scope: Scope, headers: Headers) -> int | None:
        """The limit on a body that may have files. None for any other."""
        if scope["method"] != "POST":
            return None
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if is_form(headers) and re.fullmatch(r"/runs(/[^/]+/send)?", path):
            return LARGEST_TOTAL + self.max_body
        return MAX_AG_UI_BODY if path == "/ag-ui" else None


def _limited(headers: Headers, receive: Receive, limit: int) -> Receive:
    """A `receive` that raises once the body is past the limit. A declared length raises now."""
    refusal = HTTPException(413, f"The request's body is larger than {limit:,} bytes.")
    declared, size = headers.get("content-length", ""), 0
    if declared.isdecimal() and int(declared) > limit:
        raise refusal

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise refusal
        return message

    return counted


async def _whole(receive: Receive) -> Message:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            return {**message, "body": bytes(body)}
