"""Turns a server's complaint into what the controller should do, and one line for a person."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..base import ContextOverflow, ModelError, ModelUnavailable, without_keys
from ..messages import Request
from .quirks import QUIRKS
from .wire import Failure

OVERFLOW = (
    r"context[ _](length|size|window)[ _](has been )?exceed|exceed_context_size"
    r"|(exceed\w*|greater than|longer than|larger than) [\w' ]{0,30}context"
    r"|maximum (context|prompt|model) length|context length is only"
    r"|(prompt|input) (is )?too long|request[ _]too[ _]large|reduce the length of the messages"
    r"|token count .{0,30}exceeds|exceeded model token limit"
    r"|context length of only|context (the )?overflow|cannot truncate prompt|n_keep.{0,20}>= ?n_ctx"
    r"|context window (exceeds|limit exceeded)|configured context size is|reached context length"
    r"|maximum allowed input length|range of input length|input is too large to process"
    r"|prompt exceeds max|max_new_tokens.? must be <="
)
# The server could not parse what its model wrote. The request is sound, whatever the status.
BAD_GENERATION = (
    r"tool_use_failed|output_parse_failed|json_validate_failed|failed_generation"
    r"|malformed_function_call|invalid.tool.generation|error parsing tool call"
    r"|tool call validation failed|model produced invalid (content|sequence)"
)
# As in "retryDelay": "12s", "try again in 1m26.4s" and "retry after 20 seconds".
WAIT = r"(?:retry_?delay\W+|(?:retry|try again) (?:in|after) )((?:\d{1,9}(?:\.\d+)? ?[a-z]+ ?)+)"
UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
# Not "exceeded your current quota": Gemini says that of a limit that lifts within a minute.
NO_CREDIT = r"insufficient_quota|billing_hard_limit|budget_exceeded|credit balance is too low"
# An error inside a stream has no HTTP status, so only its words show that it is permanent.
LASTING = r"invalid_|policy|content_filter|not_found|authentication|permission"
# The model or its server takes no images, or no PDFs. A complaint about one bad image is not here.
BLIND = (
    r"\b(input_)?(images?|image_url|vision|documents?|files?|pdfs?)( inputs?| content)?"
    r"( modality)?\W{1,3}(is |are )?(not supported|not enabled|unsupported|only supported by)"
    r"|(n't|not|found that) support (the )?(image|vision|multi.?modal|document|pdf|file)s?\b"
    r"(?! (format|type|size|url))"
    r"|not a multi.?modal model|missing data required for image input|only supports text"
    r"|at most 0 image|unsupported content\[\]\.type|invalid message format"
    r"|(unknown|unsupported|unexpected) (variant|(content )?(part )?type)"
    r"\W{1,5}(input_)?(image|file)"
)

CAUSES = {
    401: "did not accept the API key (check api_key or OPENAI_API_KEY)",
    402: "needs more credit or quota on the account",
    403: "denied access",
    404: "has no such model or path (check the model's name, base_url and api)",
    429: "is limiting the rate of requests",
}


def explain(failure: Failure, who: str, key: str, causes: Mapping[int, str] = CAUSES) -> ModelError:
    error, said = _innermost(failure.body), _everything(failure)
    code = error.get("code") if isinstance(error, dict) else None
    status = failure.status or (int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else 0)
    words = one_line(_words(error), key)
    details = f"HTTP {status} {words}".strip() if status else words
    if re.search(BAD_GENERATION, said):  # First, as it may quote any words of the model's.
        return ModelUnavailable(f"{who} could not parse what its model wrote: {details}")
    if status == 402 or re.search(NO_CREDIT, said):
        return ModelError(f"{who} {CAUSES[402]}: {details}")
    if status == 413 or re.search(OVERFLOW, said):
        return ContextOverflow(f"{who} found the request too long for its context: {details}")
    if _passes(status, said):
        cause = causes.get(status, "is unavailable")
        wait = _wait_in(said) if failure.retry_after is None else failure.retry_after
        return ModelUnavailable(f"{who} {cause}: {details}", wait)
    return ModelError(f"{who} {causes.get(status, 'refused the request')}: {details}")


def is_blind(failure: Failure, request: Request) -> bool:
    """Whether the request has images or PDFs, and the error says that the model takes none."""
    has_files = any(message.files for message in request.messages)
    return has_files and bool(re.search(BLIND, _everything(failure)))


def explain_blind(failure: Failure, who: str, key: str) -> ModelError:
    """A lasting error whatever the status: llama.cpp says this with a 500."""
    return ModelError(
        f"{who} cannot show its model an image or a PDF of this conversation. Use a model that "
        "can see, or pass text_only=True (for commands, set PHASEGATE_TEXT_ONLY=1) so that such "
        f"files are only named to it. It said: {one_line(_words(_innermost(failure.body)), key)}"
    )


def is_about_form(failure: Failure) -> bool:
    """Whether the request might succeed without options such as `tool_choice` or a schema."""
    said = _everything(failure)
    if re.search(f"{OVERFLOW}|{NO_CREDIT}|{BAD_GENERATION}", said):
        return False
    return failure.status in (400, 422) or bool(re.search(r"tool.choice|schema|grammar", said))


def quirks_in(failure: Failure) -> set[str]:
    # A chat template's complaint comes as a 500, and a gateway's may come inside a 200.
    said = _everything(failure) if failure.status in (0, 400, 404, 422, 500) else ""
    if re.search(BAD_GENERATION, said):
        return set()
    return {quirk for quirk, complaint in QUIRKS.items() if re.search(complaint, said)}


def one_line(text: str, key: str) -> str:
    """A server's error as one printable line, without the API key, which servers may quote."""
    if key:  # A dummy key such as "x" is hidden only where it is a whole word.
        text = re.sub(re.escape(key) if len(key) > 7 else rf"\b{re.escape(key)}\b", "***", text)
    text = re.sub(r"\bsk-[\w*.-]{6,}", "***", without_keys(text)[:2000])
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= 400 else text[:400] + "…"


def _passes(status: int, said: str) -> bool:
    if not status:
        return not re.search(LASTING, said)
    return status in (408, 409, 425, 429) or (status >= 500 and status != 501)


def _wait_in(said: str) -> float | None:
    """The longest wait that the error names, in seconds. Gemini names two, one rounded down."""
    waits = [
        sum(
            float(n) * UNITS.get(unit[:3], 0) for n, unit in re.findall(r"([\d.]+) ?([a-z]+)", wait)
        )
        for wait in re.findall(WAIT, said)
    ]
    return max(waits, default=0) or None


def _everything(failure: Failure) -> str:
    """The whole error, for gateways nest the provider's words at any depth."""
    return json.dumps(_innermost(failure.body))[:20_000].lower()


def _innermost(body: Any) -> Any:
    match body:
        case [dict() as first, *_] | {"error": dict() as first}:
            return _innermost(first)
    return body


def _words(error: Any) -> str:
    match error:
        case {"message": str(words), "code": str(code)}:
            return f"{words} ({code})"
        case {"message": str(words), "metadata": {"raw": str(raw)}}:
            return f"{words} ({raw})"
        case {"message": str(words)} | {"error": str(words)} | {"detail": str(words)} | str(words):
            return words
    return json.dumps(error, ensure_ascii=False)
