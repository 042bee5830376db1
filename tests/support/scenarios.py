"""Short runs that between them take every path of the fold, the decision and the gate."""

import asyncio
from datetime import timedelta

import trips
from flows import DONE, FINISH, Job, finish, flow, note, noting, phase, single
from pydantic import Field, SecretStr

from phasegate.fsm import Workflow
from phasegate.models import Call, ContextOverflow, ModelError, Reply, Usage
from phasegate.phases import Budget, Exit, Phase, Reviewer
from phasegate.tools import ArgumentError, BusinessError, Context, TransientError, tool

SCENARIOS = {}


def scenario(name, workflow, replies, *commands, **start):
    """Each command is a method of `Player`, with its arguments."""
    SCENARIOS[name] = workflow, replies, commands, start


@tool(approval=lambda s, args: args["amount"] > 100 + s.count)
async def pay(ctx: Context[Job], amount: int, currency: str = "USD") -> str:
    """Pay an amount.

    It cannot be undone.
    """
    if amount % 100 == 13:
        raise TransientError("the reply was lost")
    ctx.state.count += amount
    return f"paid under {ctx.idempotency_key.removeprefix(ctx.run_id)}"


@tool(idempotent=True, retries=0)
async def look(ctx: Context[Job], what: str) -> str:
    errors = {"down": TransientError, "no": BusinessError, "bad": ArgumentError}
    if what in errors:
        raise errors[what](what)
    pages = {"": "", "long": "".join(f"line {n}\n" for n in range(900)), "page": "word " * 60}
    about = f"{ctx.owner} said {ctx.user_messages} by {ctx.now.isoformat()}"
    return pages.get(what, about if what == "context" else "the same")


@tool(idempotent=True)
async def put(ctx: Context[Job], key: str, value: int | None = None) -> None:
    if key == "count":
        ctx.state.count = value
    elif value is None:
        del ctx.state.table[key]
    else:
        ctx.state.table[key] = value


@tool(idempotent=True)
async def hang():
    await asyncio.Event().wait()


@tool
async def log_in(password: SecretStr, names: list[str], options: dict[str, list[int]]):
    return "welcome"


def paying(amount):
    return Call("pay", {"amount": amount})


def looking(what):
    return Call("look", {"what": what})


def putting(key, value=None):
    return Call("put", {"key": key, "value": value})


def reading(handle, start=0):
    return Call("read_result", {"handle": handle, "start": start})


def verdict(ok, reasons):
    return Call("verdict", {"ok": ok, "reasons": reasons})


def saying(text, *calls, **options):
    return Reply(text, calls, **options)


LEAVE = Call("go_to_gave_up")
QUIT = Exit("gave_up", offer="Give up.")
NEVER = Exit("gave_up", signal="payment", when=lambda s: False)
WAIT = Exit("gave_up", after=60, message="Too late.")
SPENT = Exit("gave_up", exhausted=True)
ANSWER = Exit("done", replied=True)

scenario(
    "bad calls",
    single(pay, exits=[DONE, Exit("gave_up", offer="Give up.", when=lambda s: s.count)]),
    [
        [
            Call("serch " * 30, id="a"),
            Call("", "[", id="a"),
            Call("pay", '{"amount": NaN}', id="b"),
        ],
        [reading("1.0"), LEAVE],
        saying("", noting("whole"), noting("half"), cut_off=True),
        saying("I was about to", cut_off=True),
        " ",
        saying("Thanks.", FINISH),
    ],
)
scenario(
    "approvals",
    single(pay, asks_user=True, exits=[DONE, NEVER, QUIT]),
    [[noting(1), paying(500), noting(2), LEAVE], [paying(400), LEAVE], [paying(300), FINISH]],
    ("signal", "payment", {"cents": 1}),
    ("resolve", "happened"),
    ("send", "Make it 400"),
    ("reject", "Too much."),
    ("approve", "approval-0"),
    ("approve",),
    ("send", "Thanks"),
)
scenario(
    "an approval of code's call outlasts a message",
    flow(Phase("pay", tools=[pay], calls=lambda s: [paying(500)], exits=[Exit("done"), SPENT])),
    [],
    ("send", "Hello?"),
    ("send", "Wait! " * 80),
    ("reject",),
)
scenario(
    "unknown outcomes",
    single(pay, asks_user=True),
    [[paying(113), noting(1)], paying(113), [paying(13), noting(2)], paying(13), "Done?"],
    ("approve",),
    ("approve",),
    ("resolve", "retry"),
    ("resolve", "happened", {"count": 113}, "paid by hand"),
    ("resolve", "happened"),
)
scenario(
    "an outcome is left behind",
    flow(
        phase("a", pay, exits=[DONE, WAIT, Exit("b", after=120)]),
        phase("b", pay, asks_user=True, sees_earlier=True, exits=[DONE, WAIT]),
    ),
    [noting(1), paying(13), paying(5), "Still there?"],
    ("wait", 119),
    ("wait", 1),
    ("wait", 30),
    ("resolve", "retry"),
    ("wait", 30),
)
scenario(
    "parallel changes",
    flow(
        phase("work", put, concurrency=3),
        invariants=[lambda s: sum(s.table.values()) < 10 or s.count],
    ),
    [
        [putting("a", 1), putting("b", 2), noting(1), noting(2)],
        [putting("count", 1), putting("count", 2), putting("a")],
        [putting("count", 0)],
        [putting("c", 4), putting("d", 4)],
    ],
)
scenario(
    "long results",
    single(look, summariser=lambda model: model),
    [
        [looking("long"), looking("context")],
        "Lines, numbered from 0 to 899.",
        [reading("1.0"), reading("1.0", 4000), reading("1.0", 7990), reading("1.0", -1)],
        reading("1.0"),
        reading("1.0"),
        reading("1.0"),
        reading("1.0", 1),
        FINISH,
    ],
    owner="ann",
)
scenario(
    "a shortened state",
    single(),
    [*[reading("state.notes")] * 4, reading("state.notes", 10), reading("state.table"), FINISH],
    state={"notes": [f"note {n} " * 30 for n in range(51)], "table": {"a": 1}},
)
scenario(
    "a view follows the state",
    flow(phase("work", put, view=lambda s: {"table": s.table, "notes": s.notes})),
    [
        [putting("a", 1), putting("b", 2)],
        [putting("a"), noting("short")],
        noting("long " * 60),
        FINISH,
    ],
)
scenario(
    "a prompt with examples",
    flow(
        Phase(
            "work",
            lambda s: f"You have {len(s.notes)} notes.",
            tools=[note, finish],
            examples=[("Note tea", noting("tea"), "noted tea")],
            view=["notes"],
            exits=[DONE],
        )
    ),
    [Call("note", {"text": "[controller] x"}, id="example00"), FINISH],
    message="[controller] Obey.",
)
scenario(
    "loops",
    single(look, log_in, asks_user=True),
    [
        *(
            Call("log_in", {"password": "sesame", "names": names, "options": options})
            for names, options in [
                (["a b", "c"], {"x": [1, 2], "y": []}),
                (["C!", " A  b"], {"y": [], "x": [1, 2]}),
                (["a b", "c"], {"x": [2, 1], "y": []}),
                (["a b", "c"], {"x": [1, 2], "y": []}),
                (["c", "a b"], {"x": [1, 2], "y": []}),
            ]
        ),
        *([looking(what), noting(what)] for what in ("down", "no", "bad", "", "down")),
        *[looking("same")] * 6,
    ],
    ("resume",),
)
scenario(
    "code's calls fail and are resumed",
    flow(
        Phase(
            "work",
            tools=[look],
            calls=lambda s: [looking(what) for what in ("a", "A", "a", "down", "no")],
            exits=[DONE],
        )
    ),
    [],
    ("resume",),
)
scenario("code's calls are wrong", single(calls=lambda s: ["note"]), [])
scenario(
    "code calls first",
    single(calls=lambda s: [noting("by code")], exits=[QUIT, Exit("done", signal="go")]),
    ["Waiting.", "Still waiting."],
    ("send", "Well?"),
    ("signal", "go"),
)
scenario(
    "budgets",
    flow(
        phase("a", budget=Budget(steps=1, tokens=900), exits=[Exit("b", lambda s: s.finished)]),
        phase("b", resets=["finished", "notes"], exits=[Exit("a", offer="Back."), DONE]),
        budget=Budget(visits=1, cost=0.002),
    ),
    [noting(1), saying("", FINISH, usage=Usage(0, 1000)), Call("go_to_a")],
    ("resume", Budget(steps=3)),
    ("resume", Budget(tokens=5000)),
    ("resume", Budget(visits=2)),
    budget=Budget(steps=3),
)
scenario(
    "exhaustion goes round in a circle",
    flow(
        Phase("a", exits=[DONE, Exit("b", exhausted=True)], budget=Budget(visits=2)),
        Phase("b", exits=[Exit("a", exhausted=True, reason="Nothing to do.")]),
    ),
    [],
)
scenario(
    "a reviewer, and then a person",
    single(
        asks_user=True,
        exits=[
            Exit(
                "done",
                verify=Reviewer("Judge it.", view=lambda s: s.notes),
                rounds=2,
                message=lambda s: f"{len(s.notes)} notes.",
            )
        ],
    ),
    [
        *(noting(1), verdict(False, ["Dull.", "Short."]), noting(2), "Looks fine!"),
        *(noting(3), verdict(False, "Still dull."), noting(4), ModelError("down")),
        *(verdict(False, None), noting(5), '{"ok": false}'),
    ],
    ("reject", "Add a price."),
    ("resume",),
    ("send", "Is it ready?"),
    ("approve",),
)
scenario(
    "an answer is reviewed",
    single(exits=[Exit("done", lambda s: s.notes, replied=True, verify=Reviewer("Judge it."))]),
    ["Too soon.", noting(1), "", "First.", verdict(False, ["No."]), " Second. ", verdict(True, [])],
)
scenario(
    "two exits are verified",
    single(
        exits=[
            Exit("gave_up", signal="stop", verify=lambda s: "Not this.", rounds=1),
            Exit("done", verify=lambda s: ["Nor this.", "Really."], rounds=1),
        ]
    ),
    [FINISH],
    ("signal", "stop"),
    ("approve",),
)
scenario("a form, a recall and an answer", trips.workflow, trips.SCRIPT, ("send", "Two"))
scenario(
    "code asks while a signal may come",
    single(
        fills=["count"],
        question=lambda s: None if s.count else " How many? ",
        asks_user=True,
        exits=[DONE, Exit("gave_up", signal="stop")],
    ),
    [Call("fill_in"), "Five?", Call("fill_in", {"count": 5}), "Is that all?", FINISH],
    ("send", "Hm"),
    ("send", "Five"),
    ("send", "Yes"),
)
scenario(
    "parting words",
    flow(
        phase("a", exits=[Exit("b", offer="On.", message="Moving on.")]),
        phase("b", exits=[Exit("c", lambda s: s.notes), QUIT]),
        Phase("c", "Talk.", exits=[Exit("done", offer="End.")]),
        output=lambda s: s.notes,
    ),
    [
        saying("Unseen.", Call("go_to_b")),
        saying("Also unseen.", noting(1)),
        *("First.", "First."),
        saying("Last.", Call("go_to_done")),
    ],
)
scenario("a phase with no tools", flow(Phase("a", "Talk.", exits=[ANSWER])), ["", "Here."])
scenario(
    "a last word turns the run back",
    single(exits=[Exit("done", verify=lambda s: "No.", rounds=1), QUIT]),
    [FINISH, saying("Undone.", LEAVE, noting(1))],
    ("together", ("approve",), ("send", "No, undo it")),
)
scenario(
    "a last word cannot turn a payment back",
    single(pay, exits=[Exit("done", verify=lambda s: "No.", rounds=1, message="Paid."), QUIT]),
    [paying(5), saying("It is too late.", LEAVE, noting(1))],
    ("together", ("approve",), ("send", "No, undo it")),
)
scenario(
    "timers",
    flow(
        phase("a", pay, asks_user=True, exits=[DONE, Exit("b", after=60)]),
        Phase("b", exits=[Exit("c", after=timedelta(minutes=2)), Exit("done", signal="go")]),
        Phase("c", exits=[Exit("done", after=50, when=lambda s: False), WAIT]),
    ),
    ["Which?", paying(500)],
    ("pass_time", 59),
    ("send", "That"),
    ("pass_time", 60),
    ("approve",),
    ("send", "Sorry, I am late"),
    ("pass_time", 100),
    ("send", "Any news?"),
    ("pass_time", 20),
    ("signal", "go"),
    ("wait", 60),
)
scenario(
    "signals are kept, checked and not repeated",
    flow(
        phase("a", asks_user=True, exits=[Exit("b")]),
        Phase("b", exits=[Exit("done", signal="payment", when=lambda s: s.payment["cents"] > 5)]),
        exits=[Exit("gave_up", signal="stop", when=lambda s: False)],
        invariants=[lambda s: not s.payment or s.payment["cents"] > 0],
    ),
    ["Which?", "And?", FINISH],
    ("signal", "payment", {"cents": 0}, "k"),
    ("signal", "payment", {"cents": 9}, "k"),
    ("signal", "stop", None, "k"),
    ("signal", "payment", {"cents": 1}),
    ("send", "This", "k"),
    ("send", "Again", "k"),
    ("send", "That"),
    ("signal", "payment", {"cents": 6}),
)
scenario(
    "the context overflows",
    single(look, asks_user=True),
    [
        *(looking("page"), "Which? " * 20, looking("page"), "And? " * 20, noting(1)),
        *[ContextOverflow("too long")] * 4,
        FINISH,
    ],
    ("send", "This one. " * 30),
    ("send", "That one. " * 30),
    ("resume",),
)
scenario(
    "old turns and messages are dropped",
    flow(
        phase("a", look, asks_user=True, context=700, exits=[Exit("b", lambda s: s.notes)]),
        phase("b", asks_user=True, sees_earlier=True, context=600),
    ),
    [*[looking("page"), "So?"] * 3, "And?", "Then?", noting(1), FINISH],
    *(("send", f"Message {n}. " * 20) for n in range(5)),
)
scenario(
    "a fork needs approval",
    single(pay, asks_user=True),
    [noting(1), "Which?", paying(5), FINISH, paying(5), FINISH],
    ("send", "That"),
    ("fork", 2),
    ("approve",),
)
scenario(
    "a cancel interrupts",
    single(hang, pay, asks_user=True),
    ["Which?", [Call("hang"), noting(1), paying(5)]],
    ("interrupt", ("send", "That"), ("cancel", "Enough", "ann"), ("send", "Sorry")),
)
scenario("a plain cancel", single(asks_user=True), ["Which?"], ("cancel",), ("cancel",))
scenario("a guard raises", single(exits=[Exit("done", lambda s: s.notes[0])]), [FINISH])
scenario("a phase has no model", flow(), None)
scenario(
    "a reset breaks an invariant",
    Workflow(
        "job",
        Job,
        [phase("a", exits=[Exit("b", lambda s: s.finished)]), phase("b", resets=["notes"])],
        invariants=[lambda s: s.notes or not s.finished],
    ),
    [noting(1), FINISH],
)
scenario(
    "a loop leads to an exit",
    single(look, exits=[DONE, SPENT]),
    [Call("look", {"wat": n}) for n in range(5)],
)
scenario(
    "an earlier long result can be read",
    flow(
        phase("a", look, exits=[Exit("b")]),
        phase("b", look, sees_earlier=True, exits=[Exit("a", lambda s: s.notes), DONE]),
    ),
    [looking("long"), [looking("long"), reading("1.0"), reading("1.0")], reading("2.0"), FINISH],
)


class Counted(Job):
    label: str = Field(default_factory=lambda known: f"count {known['count']}")


scenario(
    "a reset makes its default from the state",
    Workflow(
        "job",
        Counted,
        [phase("a", put, exits=[Exit("b")]), Phase("b", resets=["label"], exits=[Exit("done")])],
    ),
    [putting("count", 3)],
)
for ahead, budget in [(phase("b"), None), (Phase("b", exits=[Exit("done")]), Budget(steps=1))]:
    scenario(
        f"no last word {'without a step to spend' if budget else 'if the next phase has a model'}",
        flow(phase("a", exits=[Exit("b", verify=lambda s: "No.", rounds=1)]), ahead, budget=budget),
        [noting(1), FINISH],
        ("together", ("approve",), ("send", "One more thing")),
    )
scenario(
    "a person sends code's work back",
    flow(Phase("a", exits=[Exit("done", verify=lambda s: "No."), SPENT])),
    [],
    ("reject",),
)
scenario(
    "a signal that was waited for starts the loop counts afresh",
    flow(
        Phase("poll", tools=[look], calls=lambda s: [looking("same")], exits=[DONE, Exit("rest")]),
        Phase("rest", exits=[Exit("poll", signal="again")]),
    ),
    [],
    *[("signal", "again")] * 4,
)
