"""What an error from Redis means: whether to try again, and what to tell the user.

Errors are told apart by their text, since one that is raised inside a script arrives as a plain
`ResponseError`, in words that differ from one version of Redis to the next.
"""

import re

from redis import exceptions

from ..blob_store import Full
from ..protocol import StoreError

ERRORS = (exceptions.RedisError, exceptions.RedisClusterException, OSError, UnicodeError)

_UNREACHABLE = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    OSError,
)
_BAD_LOGIN = (exceptions.AuthenticationError, exceptions.AuthorizationError)
_NOT_READY = re.compile(
    r"\b(READONLY|UNBLOCKED|LOADING|MASTERDOWN|NOREPLICAS|CLUSTERDOWN|TRYAGAIN|BUSY)\b"
)
_FULL = re.compile(r"\bOOM command not allowed")
_DENIED = re.compile(r"\bNOPERM\b|ACL failure|The user executing the script|no permissions")


def may_pass(error: BaseException, reached: bool) -> bool:
    """Whether a restart or a failover could mend this.

    Silence counts only from a Redis that was `reached` before: otherwise the address may be wrong.
    """
    if any(isinstance(e, _BAD_LOGIN) or _DENIED.search(_text(e)) for e in _chain(error)):
        return False
    return bool(_NOT_READY.search(_text(error))) or (reached and isinstance(error, _UNREACHABLE))


def store_error(name: str, error: BaseException) -> StoreError:
    """One line for the user, about the Redis called `name`."""
    if isinstance(error, StoreError):
        return error
    for text in map(_text, _chain(error)):
        if _FULL.search(text):
            return Full(
                f"{name} is full (OOM): it has reached maxmemory."
                " Delete or purge runs, or raise maxmemory."
            )
        if _DENIED.search(text):
            return StoreError(
                f"{name} denies a permission: {text.rstrip('.')}. {_remedy(text)};"
                " docs/redis.md has the whole ACL."
            )
    return StoreError(f"Cannot use {name}: {_text(error)}")


def _remedy(denial: str) -> str:
    if re.search(r"\bchannels?\b", denial):
        return "Allow the user the queue's channels, phasegate:queue:WORKFLOW:cancel:* among them"
    if re.search(r"\bkeys?\b", denial):
        return "Allow the user the keys ~phasegate:* and ~{phasegate:*"
    return "Allow the user that command"


def _chain(error: BaseException | None) -> list[BaseException]:
    """An error and its causes. The cluster's client hides a denial behind an error of its own."""
    found: list[BaseException] = []
    while isinstance(error, ERRORS) and error not in found:
        found.append(error)
        error = error.__cause__ or error.__context__
    return found


def _text(error: BaseException) -> str:
    # Redis repeats the arguments of a command that it does not know, and AUTH's is a password.
    text = " ".join(str(error).split()).partition(", with args beginning")[0]
    text = re.sub(
        r" script: \w{40}.*|Error running script \(.*?\): |@?user_script: ?\d+: ", "", text
    )
    code = getattr(error, "status_code", None) or ""  # `redis` takes it off the errors it knows.
    if code != "ERR" and not text.startswith(code):
        text = f"{code} {text}"
    return text[:300] or type(error).__name__
