"""The service's pages, each built as one document with its scripts inlined."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from .look import WORDS
from .service import Service


@dataclass(frozen=True)
class Page:
    """An HTML document, and the Content-Security-Policy that allows only its own code."""

    html: str
    policy: str


def widget(service: Service, transport: str, **features: bool) -> Page:
    """The user's page, which talks over "http" or "mcp".

    With `tokens` it asks for a token, with `public` it signs in as an anonymous visitor, and with
    `clicks` it reports the links that are opened.
    """
    words = _words(service)
    config = {
        "words": words,
        "shop": service.options.get("shop_name"),
        "gifts": service.presenter.shows_cards,
        "labels": list(service.plain_labels.values()),
        "maxMessage": service.max_message,
        "tool": tool_name(service),
        **features,
    }
    connection = ["saved", "http"] if transport == "http" else ["mcp"]
    scripts = ["common", "cards", "profile", "consent", "widget", *connection]
    images, colours = "data: http: https:", f":root {{ {service.look.css()}}}"
    return _page("widget", scripts, config, words, images, colours)


def operator_page(service: Service) -> Page:
    text = {"title": service.workflow.name}
    parts = [
        "steady",
        "fields",
        "cards",
        "decisions",
        "steering",
        "timeline",
        "run",
        "list",
        "main",
    ]
    scripts = ["common", *(f"operator/{part}" for part in parts)]
    return _page("operator", scripts, {**text, "tokens": True}, text)


def totals_page(service: Service) -> Page:
    text = {"title": _words(service)["title"]}
    return _page("totals", ["common", "totals"], {"tokens": True}, text)


def embed_script(service: Service, origins: Sequence[str]) -> str:
    """The script that puts the widget on a page of one of these origins."""
    words = _words(service)
    config = {
        "words": {name: words[name] for name in ("title", "open", "close", "offline")},
        "style": f"{_read('embed.css')}.widget {{ {service.look.css()}}}",
        "origins": list(origins),
    }
    return f"(function (config) {{\n{_read('embed.js')}}})({json.dumps(config)});\n"


def tool_name(service: Service) -> str:
    name = service.presenter.tool_stem
    return f"run_{''.join(c if c.isascii() and c.isalnum() else '_' for c in name)[:48]}_workflow"


def _words(service: Service) -> dict[str, str]:
    words = {**WORDS, **service.look.words}
    title = words["title"] or service.options.get("shop_name") or service.presenter.title
    return {**words, "title": str(title)}


def _page(
    name: str,
    scripts: list[str],
    config: Mapping[str, Any],
    text: Mapping[str, str],
    images: str = "data:",
    colours: str = "",
) -> Page:
    style = _read("common.css") + _read(f"{name}.css") + colours
    script = "".join(_read(f"{each}.js") for each in scripts)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        f"img-src {images}; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    fields = {key: html.escape(v) for key, v in {**text, "config": json.dumps(config)}.items()}
    return Page(
        Template(_read(f"{name}.html")).substitute(fields, style=style, script=script), policy
    )


def _read(name: str) -> str:
    return files(__package__).joinpath("static", *name.split("/")).read_text("utf-8")


def _digest(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
