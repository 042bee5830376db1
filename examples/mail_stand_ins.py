"""What mail_to_task uses until it is given the real things: invented mail, and a local tracker."""

import json
import mailbox
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

ZOE, OMAR = "Zoë Marsh <zoe@example.com>", "Omar Reyes <omar@example.org>"
SAMPLE = [  # Days ago, sender, subject, text.
    (1, ZOE, "Apollo: checkout fails", "Card payments fail on staging. Please mend it by Friday."),
    (2, ZOE, "Lunch?", "The café on the corner has reopened. Thursday?"),
    (4, ZOE, "Launch notes", "<p>Before <b>Apollo</b> ships, it needs a rollback plan.</p>"),
    (40, OMAR, "Borealis contract", "The contract is up for renewal. Can you send new figures?"),
]
UUID4 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")


@contextmanager
def sample_mailbox() -> Iterator[Path]:
    """An mbox that is written anew each time, so that its mail is always recent."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "sample.mbox")
        with closing(mailbox.mbox(path)) as box:
            for days, sender, subject, text in SAMPLE:
                mail = EmailMessage()
                mail["From"], mail["Subject"] = sender, subject
                mail["Message-ID"] = f"<sample-{days}@example.com>"
                mail["Date"] = datetime.now(UTC) - timedelta(days=days)
                mail.set_content(text, subtype="html" if text.startswith("<") else "plain")
                box.add(mail)
        yield path


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status = status
        self.body = {"errors": [{"message": message, "extensions": {"code": code}}], "data": None}


class LinearStandIn(HTTPServer):
    """Linear's `teams`, `issue` and `issueCreate` on loopback. It keeps `issues` in memory."""

    key = "lin_api_stand_in"

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/graphql"
        self.teams = [{"id": "5d1c1f0e-7a52-4c0b-9b6e-3f8a2d4c6e10", "key": "DEMO"}]
        self.issues: dict[str, dict[str, Any]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, authorization: str, query: str, variables: dict[str, Any]) -> object:
        if authorization.startswith("Bearer lin_api_"):
            raise Refusal(400, "INPUT_ERROR", "An API key takes no Bearer prefix")
        if authorization != self.key:
            raise Refusal(401, "AUTHENTICATION_ERROR", "Authentication required")
        if re.match(r"query[^{]*{\s*teams\b", query):
            return {"teams": {"nodes": self.teams}}
        if re.match(r"query.*\$id: String!.*{\s*issue\(id: \$id\)", query):
            if variables["id"] not in self.issues:
                raise Refusal(200, "INPUT_ERROR", "Entity not found: Issue")
            return {"issue": self.issues[variables["id"]]}
        if re.match(r"mutation.*\$input: IssueCreateInput!.*issueCreate\(input: \$input\)", query):
            return {"issueCreate": {"issue": self._create(**variables["input"])}}
        raise Refusal(400, "GRAPHQL_VALIDATION_FAILED", "The stand-in does not know this query")

    def _create(self, id: str, teamId: str, title: str, description: str | None = None) -> object:
        team = next((team["key"] for team in self.teams if team["id"] == teamId), None)
        if not UUID4.fullmatch(id) or not title:
            raise Refusal(200, "INVALID_INPUT", "Argument Validation Error")
        if team is None:
            raise Refusal(200, "INPUT_ERROR", "Entity not found: Team")
        if id in self.issues:
            raise Refusal(200, "INPUT_ERROR", "conflict on insert of Issue")
        name = f"{team}-{len(self.issues) + 1}"
        issue = {"identifier": name, "title": title, "description": description}
        self.issues[id] = {**issue, "url": f"https://stand-in.invalid/{name}"}
        return self.issues[id]


class _Handler(BaseHTTPRequestHandler):
    server: LinearStandIn

    def do_POST(self) -> None:
        try:
            status, body = 200, {"data": self._answer()}
        except Refusal as refusal:
            status, body = refusal.status, {**refusal.body}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def _answer(self) -> object:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get_content_type() != "application/json":
            raise Refusal(400, "BAD_REQUEST", "The body must be application/json")
        try:
            request, key = json.loads(content), self.headers.get("Authorization", "")
            return self.server.answer(key, request["query"], request.get("variables", {}))
        except (ValueError, LookupError, TypeError) as error:  # A missing or unknown field.
            raise Refusal(400, "BAD_USER_INPUT", f"Invalid request: {error}") from None

    def log_message(self, *_: Any) -> None:
        pass
