"""A run's events as the rows of its trace. The terminal and the page both show these."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..fsm import events as ev
from ..fsm.fold import Fold
from ..fsm.journal import Journals
from ..models import File, Message, ToolSpec, Usage
from ..phases import events as pe
from ..phases import long_results
from ..phases.decide.verify import VERDICT
from ..phases.exit import ENDS
from ..phases.fold.transcript import Entry, size
from ..tools.outcome import SUCCESS
from ..tools.state.patch import Change, Patch
from ..tools.text import as_json, as_text, counted
from .figures import duration, spent

Kind = Literal["phase", "person", "turn", "call", "check", "exit", "rest", "busy"]
Tone = Literal["plain", "good", "warn", "bad"]
Detail = tuple[str, str]  # A label and a text.
VALUES = "values"  # The label of a detail that a brief trace leaves out.
_PAST = {
    "approve": "approved",
    "reject": "rejected",
    "happened": "resolved as happened",
    "not_happened": "resolved as not happened",
    "retry": "resolved as to be retried",
}


@dataclass(frozen=True)
class Row:
    """One entry of a trace, such as a model's turn, a call or an exit."""

    kind: Kind
    head: str
    figures: str = ""
    details: Sequence[Detail] = ()
    tone: Tone = "plain"
    messages: Sequence[Message] = ()  # With `tools`, the request that a model saw.
    tools: Sequence[ToolSpec] = ()
    seconds: float = 0.0  # How long its work took.
    step: int = 0
    until: float = 0.0  # The run's working time when it ended.
    child: str = ""  # The id of the run that this call is.
    below: Sequence["Row"] = ()  # That run's rows, once `Timeline.shown` has added them.


class Timeline:
    """Builds the rows of a trace from a run's events.

    `rows` still hold secrets. Pass each through `shown`, which masks all secrets known by then.
    """

    def __init__(
        self, run_id: str, events: Iterable[pe.Event] = (), children: Journals | None = None
    ) -> None:
        self.fold, self.children = Fold.of(run_id), children or {}
        self.rows: list[Row] = []
        self._began: dict[str, tuple[pe.Intent, Row]] = {}
        self._turns: dict[int, Entry] = {}
        for event in events:
            self.add(event)

    def add(self, event: pe.Event) -> None:
        if isinstance(event, ev.Live):
            return
        fold = self.fold
        visit, waits, since = fold.visit, [*fold.awaited, *fold.pending], fold.updated
        fold.apply(event)
        if isinstance(event, pe.Intent):
            self._began[event.key] = event, self._begin(event)
            rows: Iterable[Row] = ()
        elif isinstance(event, pe.Result):
            rows = [self._finish(event)]
        elif isinstance(event, pe.Spawned | ev.ChildRested | ev.Allowed):
            rows = self._tree(event)
        elif isinstance(event, ev.Command):
            rows = [_command(event, waits, f"after {duration(event.at - since)}" * bool(waits))]
        elif isinstance(event, ev.Moved):
            rows = self._move(event, visit.usage)
        else:
            rows = self._other(event)
        steps, until = fold.usage.steps, fold.usage.seconds
        self.rows += [replace(row, step=row.step or steps, until=until) for row in rows]

    def busy(self) -> list[Row]:
        """The work under way."""
        rows = [self._began[key][1] for key in self.fold.progress.busy]
        return [replace(row, kind="busy", figures="under way") for row in rows]

    def shown(self, rows: Iterable[Row]) -> Iterator[Row]:
        mask = self.fold.mask
        for row in rows:
            details = [
                (label, mask.arguments(text) if label == "input" else mask.text(text))
                for label, text in row.details
                if text
            ]
            messages = [*map(mask.message, row.messages)] if mask.values else row.messages
            row = replace(row, details=details, messages=messages)
            yield self._with_child(row) if row.child in self.children else row

    def _with_child(self, row: Row) -> Row:
        child = Timeline(row.child, self.children[row.child], self.children)
        child.fold.secrets.add(self.fold.secrets.values)
        below = [*child.shown([*child.rows, *child.busy()])]
        return replace(row, figures=" · ".join(child.heading()), below=below)

    def _tree(self, event: pe.Spawned | ev.ChildRested | ev.Allowed) -> Iterator[Row]:
        calls = self.fold.progress.calls
        if isinstance(event, pe.Spawned):
            given = [_input(calls[event.key].call.arguments)]
            yield Row("call", event.tool, f"run {event.child}", given, child=event.child)
        elif isinstance(event, ev.ChildRested) and event.cause != "allowance":
            call, why = calls[event.call], [("why", event.reason)] * (event.status != "completed")
            tone: Tone = "warn" if why else "plain"
            yield Row("call", call.call.name, f"run {call.child}: {event.status}", why, tone)

    def heading(self) -> list[str]:
        fold, after = self.fold, self.fold.after
        facts = [
            counted(fold.usage.steps, "step"),
            spent(fold.usage),
            fold.owner and f"owner {fold.owner}",
            after and f"follows {after}",
        ]
        return [
            f"{fold.workflow} {fold.id}: {fold.status}",
            " · ".join(filter(None, facts)),
        ]

    def heaviest(self) -> tuple[int, str] | None:
        """The step that added most to a model's context, and a sentence about it."""
        if not self._turns:
            return None
        step, entry = max(self._turns.items(), key=lambda pair: pair[1].size)
        names = {call.id: call.name for call in entry.messages[0].calls}
        most = names.get(max(entry.messages, key=size).call_id)
        source = f"the result of {most}" if most else "the reply"
        added = f"about {counted(entry.size // 4, 'token')}, the largest part from {source}"
        return step, f"Step {step} added most to the context: {added}."

    def _begin(self, intent: pe.Intent) -> Row:
        fold = self.fold
        if isinstance(intent, pe.Asked):
            shown, step = fold.visit.transcript, fold.usage.steps + 1
            notes = [("told", intent.note)]
            notes += [("dropped", f"{len(intent.drop)} old entries")] if intent.drop else []
            head, request = f"step {step} · {intent.model}", shown.messages()
            return Row("turn", head, "", notes, messages=request, tools=shown.tools, step=step)
        if isinstance(intent, pe.Verifying):
            head, tools = (
                f"verifier of {intent.key} · {intent.model}",
                [VERDICT] * bool(intent.model),
            )
            return Row("check", head.removesuffix(" · "), messages=intent.messages, tools=tools)
        state = fold.progress.calls[intent.key]
        if isinstance(intent, pe.Summarising):
            return Row("call", f"summary of {state.call.name} by {intent.model}")
        if isinstance(intent, pe.LookingUp):
            return Row("check", f"look-up of {state.call.name}")
        if state.child:
            return Row("call", f"result of {state.call.name}")
        again = f" (attempt {state.attempts})" * (state.attempts > 1)
        return Row("call", state.call.name + again, details=[_input(state.call.arguments)])

    def _finish(self, result: pe.Result) -> Row:
        if isinstance(result, pe.Replied) and result.by_code:
            return Row("turn", f"step {self.fold.usage.steps} · written by code")
        intent, row = self._began.pop(result.key)
        seconds = max(result.at - intent.at, 0)
        figures = [duration(seconds), _tokens(result.usage)]
        figures += [f"answered by {result.model}"] * bool(result.model)
        word, tone, details = _outcome(result)
        if isinstance(result, pe.Replied):
            self._turns[row.step] = self.fold.visit.transcript.entries[
                self.fold.progress.turn.entry
            ]
            private = self.fold.progress.turn.private and result.text.strip()
            details += [("private" if private else "says", result.text)]
            figures += ["text not shown to the user"] if private or result.stray else []
        elif isinstance(result, pe.Returned):
            shown = long_results.shown(result, summary=None)
            figures += [f"~{counted(len(shown) // 4 + 1, 'token')}" + " (shortened)" * result.long]
        return replace(
            row,
            figures=" · ".join(filter(None, [word, *figures])),
            details=[*row.details, *(("retried", error) for error in result.retries), *details],
            tone=tone,
            seconds=seconds,
        )

    def _move(self, move: ev.Moved, usage: Usage) -> Iterator[Row]:
        causes = {"offer": "chosen by the model", "reply": "on the model's answer", "turn": ""}
        cause = causes.get(move.cause, f"on {move.cause}")
        details = [("why", move.reason), _changes("resets", move.patch), ("says", move.message)]
        details += [] if move.output is None else [("output", as_text(move.output))]
        tones: dict[str, Tone] = {"done": "good", "gave_up": "bad"}
        figures = " · ".join(filter(None, [cause, f"the visit took {spent(usage)}"]))
        yield Row("exit", f"exit to {move.to}", figures, details, tones.get(move.to, "plain"))
        if move.to not in ENDS:
            visits = self.fold.progress.visits[move.to]
            yield Row("phase", move.to, f"visit {visits}" * (visits > 1))

    def _other(self, event: pe.Event) -> Iterator[Row]:
        match event:
            case ev.Started():
                yield Row("phase", event.phase)
                yield Row("person", "user", details=[("says", event.message), _files(event.files)])
            case pe.Refused() | pe.Chose() | pe.Read() | pe.ReadState():
                yield self._at_the_gate(event)
            case pe.Questioned():
                yield Row("check", "code asks", details=[("says", event.text)])
            case pe.Recalled():
                yield self._recall(event.count)
            case pe.Interrupted():
                lost = [
                    ("lost", f"{r.head} {dict(r.details).get('input', '')}")
                    for _, r in self._began.values()
                ]
                self._began.clear()
                yield Row("rest", f"interrupted by a {event.cause}", details=lost, tone="bad")
            case pe.Withdrawn():
                self._began = {k: v for k, v in self._began.items() if k not in event.keys}
            case ev.Rested() if event.cause != "allowance":
                tone: Tone = "warn" if event.status in ("waiting", "paused") else "bad"
                details = [("why", event.reason), ("traceback", event.traceback or "")]
                details += [_input(each.call.arguments) for each in event.pending if each.call]
                yield Row("rest", event.status, details=details, tone=tone)
            case ev.Heard():
                details = [_changes("sets", event.patch), ("refused", event.refused)]
                verb = "passes on" if event.to else "takes up"
                yield Row("check", f"{verb} signal {event.name}", details=details)
            case ev.Notified() if event.error:
                details = [("why", event.error), ("traceback", event.traceback or "")]
                what = "its report" if self.fold.link else "on_rest"
                again = "sent" if self.fold.link else "called"
                yield Row("rest", f"{what} failed, and will be {again} again", "", details, "bad")
            case ev.Migrated():
                yield Row("phase", event.phase, f"migrated to version {event.version}")
            case ev.Forked():
                yield Row("rest", f"forked here from {event.source}")
            case ev.Dropped() if "-" not in event.id:  # Others pass between the runs of a tree.
                yield Row(
                    "person", "command dropped", details=[("why", event.reason or "a repeat")]
                )

    def _recall(self, count: int) -> Row:
        names = [state.call.name for state in self.fold.progress.recallable()[-count:]]
        head, step = f"recalls {counted(count, 'earlier result')}", self.fold.usage.steps + 1
        return Row("check", head, details=[("of", ", ".join(dict.fromkeys(names)))], step=step)

    def _at_the_gate(self, event: pe.Refused | pe.Chose | pe.Read | pe.ReadState) -> Row:
        call = self.fold.progress.calls[event.key].call
        given = _input(call.arguments)
        if isinstance(event, pe.Refused):
            details = [given, ("result", event.text)]
            return Row(
                "call",
                self.fold.mask.text(call.name[:80]),
                f"refused ({event.why})",
                details,
                "warn",
            )
        if isinstance(event, pe.ReadState):
            return Row("call", call.name, "read the state", [given, ("result", event.text)])
        return Row("call", call.name, "chosen" if isinstance(event, pe.Chose) else "read", [given])


def _outcome(result: pe.Result) -> tuple[str, Tone, list[Detail]]:
    match result:
        case pe.Replied():
            repairs = [*(("repair", each) for each in result.repairs), ("raw", result.raw)]
            flawed = result.cut_off or result.repairs
            return "cut off" * result.cut_off, "warn" if flawed else "plain", repairs
        case pe.Returned():
            details = [("result", result.text), _changes("sets", result.patch)]
            details += [(VALUES, "\n".join(map(_value, result.patch)))]
            tone: Tone = "bad" if result.kind in ("fatal", "unknown") else "warn"
            tone = "plain" if result.kind in SUCCESS else tone
            return result.kind, tone, [*details, ("traceback", result.traceback or "")]
        case pe.LookedUp():
            details = [("result", result.text), _changes("sets", result.patch)]
            details += [("traceback", result.traceback or "")]
            return (
                result.found.replace("_", " "),
                "warn" if result.found == "unknown" else "plain",
                details,
            )
        case pe.Verified() if result.reasons:
            return "rejected", "warn", [("why", reason) for reason in result.reasons]
        case pe.Verified():
            return "passed", "good", []
        case pe.Unanswered():
            return (
                "no answer",
                "bad",
                [("why", result.error), ("traceback", result.traceback or "")],
            )
        case pe.Faulted():
            return "raised", "bad", [("why", result.error), ("traceback", result.traceback)]
    return "", "plain", [("result", getattr(result, "text", ""))]


def _command(command: ev.Command, waits: Sequence[pe.Pending], waited: str) -> Row:
    by = f" by {command.by}" if command.by else ""
    match command:
        case ev.Said() if command.consents:
            return Row("person", "user consents", waited, [("says", command.text)], "good")
        case ev.Said():
            return Row("person", "user", waited, [("says", command.text), _files(command.files)])
        case ev.Signalled():
            data = "" if command.data is None else as_text(command.data)
            return Row("person", f"signal {command.name}{by}", waited, [("data", data)])
        case ev.Decided():
            what = next((p.description for p in waits if p.id == command.pending), command.pending)
            details = [("what", what), ("says", command.text), _changes("sets", command.patch)]
            details += [("corrected to", command.pinned)]
            tone: Tone = "warn" if command.verdict == "reject" else "good"
            return Row("person", _PAST[command.verdict] + by, waited, details, tone)
        case ev.Corrected():
            values = "\n".join(map(_value, command.patch))
            details = [("why", command.reason), _changes("sets", command.patch), (VALUES, values)]
            return Row("person", f"corrected{by}", waited, details, "warn")
        case ev.Resumed(budget=budget) if budget:
            limits = ", ".join(f"{k} {v:g}" for k, v in vars(budget).items() if v is not None)
            return Row("person", f"resumed{by}", waited, [("limits", limits)])
    return Row("person", command.type + by, waited)


def _files(files: Sequence[File]) -> Detail:
    return "files", " ".join(map(str, files))


def _input(arguments: str) -> Detail:
    return "input", "" if arguments.strip() == "{}" else arguments


def _changes(label: str, patch: Patch) -> Detail:
    return label, ", ".join(dict.fromkeys(str(path[0]) for _, path, _ in patch if path))


def _value(change: Change) -> str:
    verb, path, value = change
    shown = {"set": "=", "add": "+="}.get(verb)
    what = f"{shown} {as_json(value)}" if shown else "removed" if verb == "del" else "edited"
    return f"{'.'.join(map(str, path))} {what}"


def _tokens(usage: Usage) -> str:
    if not usage.tokens:
        return ""
    cached = f" ({usage.cached_tokens:,} cached)" * bool(usage.cached_tokens)
    cost = f" · ${usage.cost:.4f}" * bool(usage.cost)
    tokens = f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out"
    return f"{'~' * usage.estimated}{tokens}{cost}"
