"""The work that every contender does. It needs only the standard library."""

import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

MODEL = "scripted"
QUESTION, ANSWER, CLOSING = "What is your budget?", "About $80.", "Here is what I found."
RESULT = ("A sturdy, well-reviewed item that ships within two days. " * 20)[:1000]
CHAT_PROMPT = "Help the user to plan a camping trip."


@dataclass(frozen=True)
class Places:
    model: str  # The scripted server's address.
    redis: str
    folder: str


@dataclass(frozen=True)
class Stage:
    name: str
    prompt: str
    tools: tuple[str, str]
    until: float  # It ends once the run has had this many tool results.


STAGES = (
    Stage("gather", "Find out what the user needs, and note it.", ("note", "recall"), 1),
    Stage("search", "Search the shops for what was noted.", ("search", "browse"), 4),
    Stage("compare", "Compare the best candidates.", ("inspect", "rate"), 6),
    Stage("present", "Set the best aside, then tell the user.", ("reserve", "list"), float("inf")),
)
TOOLS = [name for stage in STAGES for name in stage.tools]


def stage_after(results):
    return next(stage for stage in STAGES if results < stage.until)


@dataclass(frozen=True)
class Turn:
    stage: Stage | None  # A conversation has none.
    text: str | None
    calls: tuple[tuple[str, str], ...] = ()  # The tool, and its `item`.


@cache
def script(steps):
    """A question, turns of calls (one a batch of 3), a closing reply. The last phase stretches."""
    turns, results = [Turn(STAGES[0], QUESTION)], 0
    for step in range(2, steps):
        stage = stage_after(results)
        batch = range(3 if stage.name == "search" else 1)
        calls = tuple((stage.tools[step % 2], f"item-{step}-{n}") for n in batch)
        turns.append(Turn(stage, None, calls))
        results += len(calls)
    return (*turns, Turn(STAGES[-1], CLOSING))


def request(run_id, steps):
    """The user's first words, from which the server learns the run and its length."""
    return f"{run_id} {steps} I need a present for my sister, who loves camping."


def describe(name):
    return f"Use the shop's {name} service on one item, and return what it says."


made = ContextVar("made")  # The calls of the current run, each with the process's CPU time.


def perform(name, item):
    """What every tool does."""
    made.get().append((name, item, time.process_time()))
    return f"{item}: {RESULT}"


def said(name, turn):
    """The user's words in a conversation, from which the server learns which one it is."""
    return (f"{name} {turn} " + "What else should we pack for a weekend by the lake? " * 2)[:100]


def replied(name, turn):
    return (f"{name} {turn} " + "Take a warm layer, as the nights there are cold. " * 7)[:300]
