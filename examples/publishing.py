"""Plan, draft, review, approve and publish an article, with a model for each role."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import BaseModel, Field, StringConstraints

from phasegate.fsm import Workflow
from phasegate.models import Call, Model, OpenAIModel
from phasegate.phases import Budget, Exit, Phase, Reviewer
from phasegate.tools import BusinessError, Context, tool

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@dataclass
class Newsroom:
    planner: Model
    writer: Model
    reviewer: Model
    post: Callable[[str, str], str]  # From a file's name and its text to where it is published.


def post_to_folder(site: Path, name: str, text: str) -> str:
    site.mkdir(parents=True, exist_ok=True)
    (site / name).write_text(text, encoding="utf-8")
    return (site / name).resolve().as_uri()


@asynccontextmanager
async def open_newsroom(options: Mapping[str, Any], owner: str | None) -> AsyncIterator[Newsroom]:
    usual = options.get("model", {})  # What the command line notes of --model and --base-url.
    site = Path(options.get("site") or user_data_path("phasegate") / "example-site").expanduser()
    async with AsyncExitStack() as stack:
        models = {}
        for role in ("planner", "writer", "reviewer"):
            name = options.get(role) or usual.get("name", "offline")
            if name == "offline":
                raise ValueError(f"Start with --model NAME or --option {role}=NAME.")
            models[role] = OpenAIModel(name, usual.get("base_url"), api=usual.get("api"))
            stack.push_async_callback(models[role].aclose)
        yield Newsroom(**models, post=partial(post_to_folder, site))


class Article(BaseModel):
    outline: list[str] = []
    title: str = ""
    text: str = ""
    changes_wanted: list[str] = []
    url: str = ""

    @property
    def page(self) -> str:
        return f"# {self.title}\n\n{self.text}"


@tool(idempotent=True)
def save_outline(ctx: Context[Article], points: Annotated[list[Text], Field(min_length=1)]) -> str:
    """Save the points that the article must make, in order."""
    ctx.state.outline = points
    return "Saved."


@tool(idempotent=True)
def save_draft(ctx: Context[Article], title: Text, text: Text) -> str:
    """Save the whole article, in Markdown, and hand it to the reviewer."""
    ctx.state.title, ctx.state.text = " ".join(title.split()), text
    return "Saved."


# It is not marked idempotent, so it is never repeated unless a person says that it did not happen.
@tool(approval=lambda s, args: not s.url, describe=lambda s, args: f"this article:\n\n{s.page}")
def publish(ctx: Context[Article]) -> str:
    """Publish the article, once a person approves."""
    if ctx.state.url:
        raise BusinessError("It is published already.")
    words = re.findall(r"[a-z0-9]+", f"{ctx.state.title[:60]} {ctx.run_id}".lower())
    ctx.state.url = ctx.deps.post(f"{'-'.join(words)}.md", f"{ctx.state.page}\n")
    return "Published."


@tool(idempotent=True)
def send_back(ctx: Context[Article], changes: Text) -> str:
    """Send the article back to the writer, with the changes that the person wants."""
    ctx.state.changes_wanted.append(changes)
    return "Sent back."


workflow = Workflow(
    "publishing",
    state=Article,
    deps=open_newsroom,
    output=lambda s: s.url,
    budget=Budget(steps=30),
    phases=[
        Phase(
            "plan",
            "Outline the article that the user asks for.",
            model=lambda deps: deps.planner,
            tools=[save_outline],
            exits=[Exit("draft", when=lambda s: s.outline)],
        ),
        Phase(
            "draft",
            "Write the article from the outline. If there is a draft, make the changes wanted.",
            model=lambda deps: deps.writer,
            tools=[save_draft],
            view=["outline", "title", "text", "changes_wanted"],
            exits=[
                # After three rejections a person is asked. The writer cannot pass its own work.
                Exit(
                    "publish",
                    when=lambda s: s.text,
                    verify=Reviewer(
                        "Review the article. Reject it if it misses a point of the outline or a "
                        "change wanted, or claims what it does not support.",
                        model=lambda deps: deps.reviewer,
                    ),
                )
            ],
        ),
        # Code asks to publish. The model gets a turn only to pass on a person's rejection.
        Phase(
            "publish",
            "The article was not approved. Send it back with the person's reasons, or drop it.",
            model=lambda deps: deps.planner,
            tools=[publish, send_back],
            calls=lambda s: [Call("publish")],
            view=["title"],
            exits=[
                Exit("done", when=lambda s: s.url, message="Published."),
                Exit("gave_up", offer="The person wants no article.", message="Not published."),
                Exit("draft", when=lambda s: s.changes_wanted, reason="sent back"),
            ],
        ),
    ],
)
