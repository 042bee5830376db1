"""Serves a run's files. Strangers upload them, so no browser may run one as a page or script."""

from urllib.parse import quote

from fastapi import HTTPException, Response

from ...fsm.runtime.files import contents
from .service import Caller, Service

INERT = ("image/png", "image/jpeg", "image/gif", "image/webp")  # Not SVG, which can hold scripts.


async def download(service: Service, caller: Caller, run_id: str, digest: str) -> Response:
    fold = await service.reader.read(run_id, caller.scope)
    sent = next((f for f in fold.progress.conversation.files if f.digest == digest), None)
    # A file that a tool returned is for operators only, as all of a tool's results are.
    if not (sent or (caller.operator and digest in fold.progress.files)):
        raise HTTPException(404, f"Run {run_id} has no such file.")
    name = (sent and sent.name) or "file"
    name = name if fold.owner == caller.owner else fold.mask.text(name)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    kind = sent.media_type if sent and sent.media_type in INERT else "application/octet-stream"
    data = await contents(service.controller.store, run_id, [digest])
    return Response(data[digest], media_type=kind, headers=headers)
