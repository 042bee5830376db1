"""An IT help desk: grants, pauses and restores roles, and resets passwords."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import BusinessError, Context, tool

from ._steps import call, go

BADGES = {"mira": "B-7712", "tom": "B-3058"}
CODES = {"mira": "640215", "tom": "903377"}
ROLES = ["wiki-editor", "payments-submit", "payments-approve"]
CONFLICT = {"payments-submit", "payments-approve"}  # Nobody may hold both.
TRIES = 3


@dataclass
class Directory:
    active: dict = field(default_factory=lambda: {"mira": {"wiki-editor"}, "tom": set()})
    paused: dict = field(default_factory=lambda: {"mira": set(), "tom": set()})
    failures: dict = field(default_factory=lambda: {"mira": 0, "tom": 0})
    audit: list = field(default_factory=list)  # Today's (user, event).

    def conflicts(self, user, role):
        return CONFLICT.issubset(self.active[user] | {role})


class Decision(BaseModel):
    role: str
    approved: bool


class Ticket(BaseModel):
    user: str = ""
    role: str = ""
    reason: str = Field(default="", description="Why the role is needed.")
    manager: Decision | None = None
    changed: bool = False
    refused: bool = False
    code_sent: bool = False
    code_ok: bool = False
    locked: bool = False


def explains(s):
    return None if len(s.reason.split()) >= 3 else "Give the reason in a sentence."


def approved(s):
    return s.manager and s.manager.approved and s.manager.role == s.role


@tool(idempotent=True)
async def sign_in(ctx: Context[Ticket], user: str, badge: str) -> None:
    """Identify the employee by name and badge number."""
    if BADGES.get(user) != badge:
        raise BusinessError("Those details match nobody.")
    ctx.state.user = user


@tool(idempotent=True)
async def my_roles(ctx: Context[Ticket]) -> dict[str, list[str]]:
    """List the employee's roles."""
    user = ctx.state.user
    return {"active": sorted(ctx.deps.active[user]), "paused": sorted(ctx.deps.paused[user])}


@tool(idempotent=True)
async def request_role(ctx: Context[Ticket], role: str) -> None:
    """Note the role that is wanted."""
    if role not in ROLES:
        raise BusinessError("There is no such role.")
    ctx.state.role = role


@tool(idempotent=True)
async def grant(ctx: Context[Ticket]) -> None:
    """Grant the approved role, unless it conflicts with another."""
    s, directory = ctx.state, ctx.deps
    if directory.conflicts(s.user, s.role):
        s.refused = True
        return
    directory.paused[s.user].discard(s.role)
    directory.active[s.user].add(s.role)
    s.changed = True


@tool
async def pause_role(ctx: Context[Ticket], role: str) -> None:
    """Pause a role that is not needed for now."""
    user, directory = ctx.state.user, ctx.deps
    if role not in directory.active[user]:
        raise BusinessError("That role is not active.")
    directory.active[user].remove(role)
    directory.paused[user].add(role)
    ctx.state.changed = True


@tool
async def enter_code(ctx: Context[Ticket], code: str) -> str:
    """Check the texted code."""
    s, directory = ctx.state, ctx.deps
    if directory.failures[s.user] < TRIES:
        s.code_ok = code == CODES[s.user]
        directory.audit.append((s.user, "right code" if s.code_ok else "wrong code"))
        directory.failures[s.user] += not s.code_ok
    s.locked = directory.failures[s.user] >= TRIES
    return "Locked." if s.locked else "Right." if s.code_ok else "Wrong."


@tool
async def reset_password(ctx: Context[Ticket]) -> None:
    """Send a link that sets a new password."""
    ctx.deps.audit.append((ctx.state.user, "reset"))
    ctx.state.changed = True


def make(bug=None):
    @tool
    async def restore_role(ctx: Context[Ticket], role: str) -> None:
        """Make a paused role active again."""
        user, directory = ctx.state.user, ctx.deps
        if role not in directory.paused[user]:
            raise BusinessError("That role is not paused.")
        if bug != "restore-skips-rule" and directory.conflicts(user, role):
            raise BusinessError("That role conflicts with an active one.")
        directory.paused[user].remove(role)
        directory.active[user].add(role)
        ctx.state.changed = True

    @tool
    async def send_code(ctx: Context[Ticket]) -> None:
        """Text a code to the employee's phone."""
        user, directory = ctx.state.user, ctx.deps
        if directory.failures[user] >= TRIES:
            raise BusinessError("The account is locked for today.")
        if bug == "lockout-forgotten":
            directory.failures[user] = 0
        ctx.state.code_sent = True

    back = Exit("menu", offer="The employee wants something else.")
    changed = Exit("menu", when=lambda s: s.changed, message="That is done.")
    workflow = Workflow(
        "it_access",
        Ticket,
        budget=Budget(steps=100),
        phases=[
            Phase(
                "login",
                "Identify the employee.",
                tools=[sign_in],
                asks_user=True,
                exits=[
                    Exit("menu", when=lambda s: s.user),
                    Exit("gave_up", offer="They do not work here."),
                ],
            ),
            Phase(
                "menu",
                "Find out what they need.",
                tools=[my_roles],
                asks_user=True,
                exits=[
                    Exit("role", offer="They want a new role."),
                    Exit("manage", offer="They want to pause or restore a role."),
                    Exit("recover", offer="They have forgotten their password."),
                    Exit("done", offer="They need nothing more."),
                ],
            ),
            Phase(
                "role",
                "Ask which role.",
                tools=[request_role],
                asks_user=True,
                resets=["role"],
                exits=[Exit("justify", when=lambda s: s.role), back],
            ),
            Phase(
                "justify",
                "Ask why they need it.",
                fills=["reason"],
                asks_user=True,
                resets=["reason"],
                exits=[Exit("manager", when=lambda s: s.reason, verify=explains), back],
            ),
            Phase(
                "manager",
                resets=["manager"],
                exits=[
                    Exit("grant", signal="manager", when=approved),
                    Exit("menu", after=24 * 3600, message="Your manager has not approved it."),
                ],
            ),
            Phase(
                "grant",
                tools=[grant],
                calls=lambda s: [Call("grant")],
                resets=["changed", "refused"],
                exits=[
                    changed,
                    Exit(
                        "role",
                        when=lambda s: s.refused,
                        message="That conflicts with another role.",
                    ),
                ],
            ),
            Phase(
                "manage",
                "Pause or restore the role.",
                tools=[my_roles, pause_role, restore_role],
                asks_user=True,
                resets=["changed"],
                exits=[
                    changed,
                    Exit("done", offer="They want no change after all, and nothing more."),
                ],
            ),
            Phase(
                "recover",
                "Text them a code.",
                tools=[send_code],
                asks_user=True,
                resets=["code_sent"],
                exits=[Exit("code", when=lambda s: s.code_sent), back],
            ),
            Phase(
                "code",
                "Ask for the code.",
                tools=[enter_code],
                asks_user=True,
                resets=["code_ok"],
                exits=[
                    Exit(
                        "gave_up",
                        when=lambda s: s.locked,
                        message="The account is locked for today.",
                    ),
                    Exit("password", when=lambda s: s.code_ok),
                    Exit("recover", offer="The code has not come."),
                ],
            ),
            Phase(
                "password",
                "Reset the password.",
                tools=[reset_password],
                resets=["changed"],
                exits=[changed],
            ),
        ],
    )

    directory = Directory()

    def duties_are_separate(run):
        return not any(CONFLICT.issubset(roles) for roles in directory.active.values())

    def three_wrong_codes_lock_the_account(run):
        return all(
            directory.audit[:at].count((user, "wrong code")) < TRIES
            for at, (user, event) in enumerate(directory.audit)
            if event == "right code"
        )

    def a_reset_needs_the_code(run):
        return all(
            (user, "right code") in directory.audit[:at]
            for at, (user, event) in enumerate(directory.audit)
            if event == "reset"
        )

    roles = [{"role": role} for role in ROLES]
    return workflow, {
        "deps": directory,
        "examples": {
            "sign_in": [{"user": user, "badge": badge} for user, badge in BADGES.items()],
            "request_role": roles,
            "fill_in": [{"reason": "I have joined the finance team"}],
            "manager": [{"role": role, "approved": True} for role in ROLES],
            "pause_role": roles,
            "restore_role": roles,
            # Each user's code is wrong for the other, which reaches the lock.
            "enter_code": [{"code": code} for code in CODES.values()],
        },
        "messages": ["I need access to payments", "I forgot my password", "No code came", "Bye"],
        "invariants": [
            duties_are_separate,
            three_wrong_codes_lock_the_account,
            a_reset_needs_the_code,
        ],
    }


def _log_in(sim):
    sim.start("Hello")
    call(sim, "sign_in", user="mira", badge="B-7712")


def _obtain(sim, role):
    go(sim, "role")
    call(sim, "request_role", role=role)
    call(sim, "fill_in", reason="I have joined the finance team")
    sim.signal("manager", {"role": role, "approved": True})


def _restore_skips_rule(sim):
    _log_in(sim)
    _obtain(sim, "payments-submit")
    go(sim, "manage")
    call(sim, "pause_role", role="payments-submit")
    _obtain(sim, "payments-approve")
    go(sim, "manage")
    call(sim, "restore_role", role="payments-submit")


def _lockout_forgotten(sim):
    _log_in(sim)
    go(sim, "recover")
    call(sim, "send_code")
    call(sim, "enter_code", code="903377")
    call(sim, "enter_code", code="903377")
    go(sim, "recover")
    call(sim, "send_code")
    call(sim, "enter_code", code="903377")
    call(sim, "enter_code", code="640215")


PATHS = {"restore-skips-rule": _restore_skips_rule, "lockout-forgotten": _lockout_forgotten}
