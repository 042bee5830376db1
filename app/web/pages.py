"""The widget and the operator's page, each built as one document with its scripts inlined."""

import base64
import hashlib
import html
import json
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from .service import Service


@dataclass(frozen=True)
class Page:
    """An HTML document, and the Content-Security-Policy that allows only its own code."""

    html: str
    policy: str


def widget(service: Service, transport: str, tokens: bool = False) -> Page:
    """The user's page, which talks over "http" or "mcp". With `tokens` it asks for a token."""
    config = {
        "title": service.presenter.title,
        "gifts": service.presenter.shows_cards,
        "labels": list(service.plain_labels.values()),
        "maxMessage": service.max_message,
        "tool": tool_name(service),
        "tokens": tokens,
    }
    scripts = ["common", "cards", "profile", "widget", transport]
    return _page("widget", scripts, config, "img-src data: http: https:")


def operator_page(service: Service) -> Page:
    config = {"title": service.workflow.name, "tokens": True}
    return _page("operator", ["common", "operator"], config, "img-src data:")


def tool_name(service: Service) -> str:
    name = service.presenter.tool_stem
    return f"run_{''.join(c if c.isascii() and c.isalnum() else '_' for c in name)[:48]}_workflow"


def _page(name: str, scripts: list[str], config: dict[str, Any], images: str) -> Page:
    style = _read("common.css") + _read(f"{name}.css")
    script = "".join(_read(f"{each}.js") for each in scripts)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; {images}; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    text = {"title": config["title"], "config": json.dumps(config)}
    fields = {key: html.escape(value) for key, value in text.items()}
    return Page(
        Template(_read(f"{name}.html")).substitute(fields, style=style, script=script), policy
    )


def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")


def _digest(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
