"""Reads a message with files from a multipart form, and stops as soon as it is past a limit."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.routing import Match
from starlette.types import Scope

from ...fsm.runtime.inputs import media_type
from ...models import File
from ...phases.files import LARGEST_FILE, MOST_FILES, too_large
from .access import Anyone, Served
from .errors import TooLong

MOST_FIELDS = 10
B = TypeVar("B", bound=BaseModel)


def content_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def is_form(headers: Headers) -> bool:
    return content_type(headers) == "multipart/form-data"


class FormRoute(APIRoute):
    """A route for multipart requests only. It shares its path with a route for JSON."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        wanted = scope["type"] == "http" and is_form(Headers(scope=scope))
        return super().matches(scope) if wanted else (Match.NONE, {})


def form_schema(*fields: str) -> dict[str, Any]:
    """The form as OpenAPI describes it, to add to the route for JSON."""
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    properties = {**{name: {"type": "string"} for name in fields}, "files": files}
    schema = {"type": "object", "properties": properties}
    return {"requestBody": {"content": {"multipart/form-data": {"schema": schema}}}}


@dataclass(frozen=True)
class Form:
    """The text fields and the files of a request."""

    fields: dict[str, str]
    files: list[File]

    def body(self, shape: type[B]) -> B:
        """The fields, checked as the same request in JSON would be."""
        try:
            return shape.model_validate({"message": "", **self.fields})
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None


class _Parser(MultiPartParser):
    """Starlette's parser, which by itself has no limit on the size of a file."""

    def __init__(self, request: Request, max_message: int) -> None:
        super().__init__(request.headers, request.stream(), max_fields=MOST_FIELDS)
        self._max_message, self._size, self._ended = max_message, 0, False

    async def parse(self) -> FormData:
        parts = await super().parse()
        if not self._ended:  # Starlette would drop the unfinished part without a word.
            for file in self._files_to_close_on_error:
                file.close()
            raise MultiPartException("It ends before its closing boundary.")
        return parts

    def on_end(self) -> None:
        super().on_end()
        self._ended = True

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        self._size = 0
        if self._current_files > MOST_FILES:
            raise TooLong(f"There are more files than the limit of {MOST_FILES} at a time.")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._size += end - start
        file = self._current_part.file
        if file and self._size > LARGEST_FILE:
            raise TooLong(too_large(file.filename or ""))
        if not file and self._size > 4 * self._max_message + 1024:  # A character is up to 4 bytes.
            raise TooLong(f"The message is longer than {self._max_message:,} characters.")
        super().on_part_data(data, start, end)


async def _read(request: Request, service: Served, _: Anyone) -> Form:
    """It depends on the caller, so that nothing is read from one who is not signed in."""
    try:
        parts = await _Parser(request, service.max_message).parse()
    except MultiPartException as error:
        raise HTTPException(400, f"The form cannot be read. {error.message}") from None
    try:
        return await asyncio.to_thread(_form, parts)
    finally:
        await parts.close()


def _form(parts: FormData) -> Form:
    form = Form({}, [])
    for name, part in parts.multi_items():
        if (name == "files") != isinstance(part, UploadFile):
            raise ValueError("Upload each file as a part named 'files'. A path or URL is no file.")
        if isinstance(part, str):
            form.fields[name] = part
        elif part.filename or part.size:  # A browser sends a blank part for an unused file input.
            form.files.append(named_file(part.file.read(), part.content_type, part.filename))
    return form


def named_file(data: bytes, kind: str | None, name: str | None) -> File:
    """A client's file. If the client does not know its media type, its name decides."""
    name = name or ""
    unknown = not kind or kind == "application/octet-stream"
    return File(data, media_type(name) if unknown else str(kind), name)


Upload = Annotated[Form, Depends(_read)]
