"""Workflows that are hard to draw."""

from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import tool

STAGES = [
    "intake",
    "identify",
    "classify",
    "check_policy",
    "collect_documents",
    "verify_documents",
    "assess_damage",
    "request_photos",
    "estimate",
    "fraud_screen",
    "investigate",
    "medical_review",
    "legal_review",
    "negotiate",
    "price_settlement",
    "manager_approval",
    "offer",
    "await_acceptance",
    "prepare_payment",
    "pay",
    "notify",
    "recover_costs",
    "survey",
    "archive",
    "escalate",
]
HOSTILE = [
    'say "hi" & <b>bold</b> <script>alert(1)</script>',
    "end",
    "a --> b; c[d]{e}(f)|g| %% h",
    "%%{init: {'theme': 'dark'}}%%",
    "`**md**` _it_ $$x^2$$ fa:fa-car www.example.com",
    "style x fill:#f00; #quot; &amp; &lt;",
    "direction LR",
    "back\\slash \\N \\G \\n \\",
    "line\nbreak\x1b[31m\x00\u202e",
    "1. 贈り物 ünï 🎁",
    "- [x] ![i](x) <img src=x onerror=alert(1)>",
]


class Claim(BaseModel):
    stage: int = 0
    withdrawn: bool = False


def _tool(name, **options):
    return tool(lambda: "ok", name=name, **options)


def large():
    """25 phases, with branches, ways back, waits and three exits that apply everywhere."""
    extra = {
        "check_policy": [Exit("gave_up", when=lambda s: s.stage < 0, reason="not covered")],
        "verify_documents": [Exit("collect_documents", offer="A document is missing.")],
        "assess_damage": [Exit("estimate", offer="No photos are needed.")],
        "fraud_screen": [Exit("negotiate", when=lambda s: s.stage > 90, reason="low risk")],
        "investigate": [Exit("legal_review", offer="Nobody was hurt.")],
        "manager_approval": [Exit("price_settlement", offer="Too high.", reason="too high")],
        "await_acceptance": [Exit("negotiate", signal="declined"), Exit("archive", after=1209600)],
    }
    phases = [
        Phase(
            name,
            "Work on the claim.",
            tools=[_tool(f"do_{name}", approval=name == "pay"), *[_tool("look_up")] * (n % 4 == 0)],
            asks_user=name in ("intake", "negotiate"),
            budget=Budget(steps=4, visits=3) if n % 6 == 5 else None,
            exits=[
                Exit(to, when=lambda s: s.stage, reason=f"{name} complete"),
                *extra.get(name, []),
            ],
        )
        for n, (name, to) in enumerate(zip(STAGES, [*STAGES[1:-1], "done", "done"], strict=True))
    ]
    exits = [
        Exit("gave_up", when=lambda s: s.withdrawn),
        Exit("escalate", offer="The customer wants a person."),
        Exit("escalate", exhausted=True),
    ]
    return Workflow("claims", Claim, phases, exits=exits, budget=Budget(steps=200, cost=2))


def hostile():
    phases = [
        Phase(name, exits=[Exit(to, reason=name), Exit(name, signal=name)])
        for name, to in zip(HOSTILE, [*HOSTILE[1:], "done"], strict=True)
    ]
    return Workflow(HOSTILE[0], Claim, phases)
