"""The two pages, each put together as one document whose policy allows its own code alone."""

import base64
import hashlib
import html
import json
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from .service import Service
from .views import is_gifts


@dataclass(frozen=True)
class Page:
    html: str
    policy: str


def widget(service: Service, transport: str, tokens: bool = False) -> Page:
    """The script `transport` ("http" or "mcp") connects it. With `tokens` it asks for one."""
    gifts = is_gifts(service.workflow)
    config = {
        "title": "GiftGenius" if gifts else service.workflow.name,
        "gifts": gifts,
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
    name = "gift" if is_gifts(service.workflow) else service.workflow.name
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
