"""Reading a postgresql:// address, without ever repeating its password."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from ..protocol import StoreError

DEFAULTS = {"connect_timeout": "3", "fallback_application_name": "phasegate"}
MALFORMED = (
    "The PostgreSQL address is malformed or has an unknown option. Write"
    " postgresql://user:password@host:port/database, with any punctuation in the password"
    " percent-encoded."
)


@dataclass(frozen=True)
class Address:
    """An address taken apart: libpq's parameters, and the two options that are phasegate's own."""

    parameters: dict[str, Any] = field(repr=False)
    schema: str
    connections: int

    @property
    def name(self) -> str:
        """What errors call the server."""
        place = ":".join(self.parameters[p] for p in ("host", "port") if p in self.parameters)
        return f"PostgreSQL at {place}" if place else "PostgreSQL"


def parse(url: str) -> Address:
    rest = url.partition("://")[2]
    # With a bare @ / or ? in a password, libpq takes part of it for the host, which errors name.
    if re.search(r"[@/?].*@", rest, re.S):
        raise StoreError(MALFORMED)
    place, _, query = rest.partition("?")
    own, others = {"schema": "phasegate", "connections": "8"}, []
    for option in filter(None, query.split("&")):
        name, _, value = option.partition("=")
        if name in own:
            own[name] = unquote(value)
        else:
            others.append(option)
    try:
        parameters = conninfo_to_dict(f"postgresql://{place}?{'&'.join(others)}")
    except (ProgrammingError, UnicodeError):
        raise StoreError(MALFORMED) from None  # libpq's message quotes the address.
    if not re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
        raise StoreError(MALFORMED)
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", own["schema"]):
        raise StoreError("schema= takes up to 63 lower-case letters, digits and underscores.")
    if not re.fullmatch(r"[1-9][0-9]{0,3}", own["connections"]):
        raise StoreError("connections= takes a number from 1 to 9999.")
    return Address(DEFAULTS | parameters, own["schema"], int(own["connections"]))
