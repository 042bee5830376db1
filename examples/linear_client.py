"""Linear's GraphQL API, as far as creating an issue. Text goes in variables, not in a query."""

from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

import httpx2
from pydantic import BaseModel

from phasegate.tools import FatalError, TransientError

FIELDS = "identifier title description url"
TEAMS = "query { teams(first: 250) { nodes { id key } } }"
READ = f"query ($id: String!) {{ issue(id: $id) {{ {FIELDS} }} }}"
CREATE = (
    "mutation ($input: IssueCreateInput!) "
    f"{{ issueCreate(input: $input) {{ issue {{ {FIELDS} }} }} }}"
)


class Team(BaseModel):
    id: str
    key: str


class Issue(BaseModel):
    identifier: str
    title: str
    description: str | None
    url: str


class Linear:
    def __init__(self, url: str, key: str) -> None:
        place = urlsplit(url)
        self._local = place.scheme == "http" and place.hostname in ("127.0.0.1", "localhost", "::1")
        if not self._local and place.scheme != "https":
            raise ValueError(f"The tracker's address must start with https://, not {url!r}.")
        self._url, self._key = url, key.strip()
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise ValueError("Set LINEAR_API_KEY to a personal API key.")

    async def team(self, key: str) -> Team:
        teams = [Team(**node) for node in (await self._ask(TEAMS))["teams"]["nodes"]]
        fitting = [team for team in teams if key.upper() in ("", team.key)]
        if len(fitting) != 1:
            keys = ", ".join(team.key for team in teams)
            raise FatalError(f"Name one of the tracker's teams with the option team: {keys}.")
        return fitting[0]

    async def create(self, id: UUID, team: Team, title: str, description: str) -> Issue:
        """The new issue or, if one has this id already, that one."""
        fields = {"id": str(id), "teamId": team.id, "title": title, "description": description}
        try:
            return Issue(**(await self._ask(CREATE, input=fields))["issueCreate"]["issue"])
        except FatalError as error:
            if "conflict on insert" not in str(error):
                raise
        return Issue(**(await self._ask(READ, id=str(id)))["issue"])

    async def _ask(self, query: str, **variables: object) -> Any:
        # Loopback needs no proxy and no certificates. A personal key takes no "Bearer".
        remote, headers = not self._local, {"Authorization": self._key}
        body = {"query": query, "variables": variables}
        try:
            async with httpx2.AsyncClient(trust_env=remote, verify=remote, timeout=9) as client:
                return _data(await client.post(self._url, json=body, headers=headers))
        except httpx2.TransportError as error:
            raise TransientError(f"The tracker did not answer: {error!r}") from error


def _data(response: httpx2.Response) -> Any:
    """Errors may come with status 200, and a rate limit comes with 400."""
    status = response.status_code
    if status >= 500 or status == 429:
        raise TransientError(f"The tracker answered with status {status}.")
    try:
        answer = response.json()
    except ValueError:
        raise FatalError(f"The tracker answered with status {status} and no JSON.") from None
    for error in answer.get("errors", ()):
        details = error.get("extensions", {})
        kind = TransientError if details.get("code") == "RATELIMITED" else FatalError
        advice = details.get("userPresentableMessage", "")
        raise kind(f"The tracker refused: {error['message']}. {advice}".strip())
    return answer["data"]
