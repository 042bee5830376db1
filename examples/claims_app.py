"""The claims agent inside an app's own FastAPI routes. `examples/README.md` says how to run it."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from claims import Claim, Settlement, workflow
from fastapi import FastAPI, Form, Header, HTTPException, Request, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from phasegate.fsm import CommandError, Controller, Run, UnknownRun
from phasegate.models import File, OpenAIModel
from phasegate.store import StoreError

User = Annotated[str, Header(alias="X-User")]  # Stands in for the app's own sign-in.
ADJUSTERS = {"kim"}


class Answer(BaseModel):
    id: str
    status: str
    message: str
    settlement: Settlement | None


def answer(run: Run[Claim, Settlement]) -> Answer:
    return Answer(id=run.id, status=run.status, message=run.message, settlement=run.output)


async def attached(photo: UploadFile | None) -> list[File]:
    return (
        [File(await photo.read(), photo.content_type or "", photo.filename or "")] if photo else []
    )


def make_app(controller: Controller[Claim, Settlement]) -> FastAPI:
    async def sweep() -> None:
        """Takes up what a crash left: unfinished runs, and mail that was not sent."""
        while True:
            try:
                await controller.sweep()
            except StoreError as error:
                logging.warning("No sweep: %s", error)
            await asyncio.sleep(5)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with controller:
            sweeper = asyncio.create_task(sweep())
            yield
            sweeper.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(ValueError)
    @app.exception_handler(UnknownRun)
    @app.exception_handler(CommandError)
    def refused(request: Request, error: Exception) -> JSONResponse:
        status = {UnknownRun: 404, CommandError: 409}.get(type(error), 422)
        return JSONResponse({"detail": str(error)}, status)

    @app.post("/claims")
    async def start(
        user: User, text: Annotated[str, Form()] = "", photo: UploadFile | None = None
    ) -> Answer:
        return answer(await controller.start(text, files=await attached(photo), owner=user))

    @app.post("/claims/{claim}")
    async def write(
        claim: str, user: User, text: Annotated[str, Form()] = "", photo: UploadFile | None = None
    ) -> Answer:
        return answer(await controller.send(claim, text, files=await attached(photo), owner=user))

    @app.post("/claims/{claim}/approve/{pending}")
    async def approve(claim: str, pending: str, user: User) -> Answer:
        if user not in ADJUSTERS:
            raise HTTPException(403, "Only an adjuster may approve.")
        return answer(await controller.approve(claim, pending, by=user))

    return app


def app() -> FastAPI:
    return make_app(Controller(workflow, model=OpenAIModel(os.environ["PHASEGATE_MODEL"])))
