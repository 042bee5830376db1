"""`Progress`: the fold of what happens inside a run's phases."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ...models import File, Usage
from ...tools.state.codec import Json
from ...tools.state.patch import Patch, apply
from ...tools.text import as_json
from .. import events as ev
from ..budget import Budget, Halt
from ..long_results import page, shown
from .conversation import Conversation
from .ledger import CallState, Ledger
from .loop_detector import LoopDetector
from .transcript import Transcript
from .visit import Turn, Visit

WHOLE_RUN = ""  # In `budgets`, where a phase's name would stand.
_FAILURES = ("empty", "argument", "business", "transient")


@dataclass(slots=True)
class Progress:
    """The state, the current visit, and the parts that outlast a visit.

    An `on_<type>` method folds the event of that type from `phases/events.py`. The run's `Fold`
    calls the other methods for moves and for people's commands, and assigns to nothing here.
    """

    id: str
    owner: str | None = None
    state: Json = field(default_factory=dict)
    revision: int = 0  # Counts whatever voids an approval, such as a new state or a message.
    visit: Visit = field(default_factory=Visit)
    conversation: Conversation = field(default_factory=Conversation)
    ledger: Ledger = field(default_factory=Ledger)
    loops: LoopDetector = field(default_factory=LoopDetector)
    busy: dict[str, ev.AnyIntent] = field(default_factory=dict)  # The work under way, by key.
    usage: Usage = ev.FREE
    budgets: dict[str, Budget] = field(default_factory=dict)  # Those that a caller has set.
    allowance: Budget | None = None  # Of a child run: the totals that its parent has granted.
    visits: dict[str, int] = field(default_factory=dict)  # How many, by phase.
    rejections: dict[str, int] = field(default_factory=dict)  # In a row, by the exit's trigger.
    secret_names: set[str] = field(default_factory=set)  # Those that the journal has named.
    files: dict[str, int] = field(default_factory=dict)  # Sizes of those stored, by digest.
    halt: Halt | None = None  # A model did not answer.
    fatal: str | None = None  # Why the run must fail, once the work under way is in.
    forked: bool = False

    @property
    def turn(self) -> Turn:
        assert self.visit.turn is not None
        return self.visit.turn

    @property
    def calls(self) -> dict[str, CallState]:
        return self.ledger.calls

    @property
    def outcomes(self) -> list[ev.Pending]:
        """The unknown ones. Nobody is asked about one while it is being looked up."""
        lost = (each for key, each in self.ledger.unknown.items() if key not in self.busy)
        return [each.model_copy(update={"revision": self.revision}) for each in lost]

    def recallable(self) -> list[CallState]:
        """The calls of earlier visits that have a result."""
        return [c for c in self.ledger.history(self.visit.earlier) if c.status == "settled"]

    def apply(self, event: ev.Event) -> None:
        if event.worked:
            self.charge(Usage(seconds=event.worked))
        if isinstance(event, ev.AnyIntent):
            self.busy[event.key] = event
        elif isinstance(event, ev.Result):
            self.busy.pop(event.key, None)
            self.charge(event.usage)
        ev.dispatch(self, event)

    def charge(self, usage: Usage) -> None:
        if usage is not ev.FREE:
            self.usage += usage
            self.visit.usage += usage

    def keep(self, files: Iterable[File]) -> None:
        self.files.update((file.digest, file.size) for file in files)

    # Requests to models.

    def on_asked(self, event: ev.Asked) -> None:
        self.visit.transcript.ask(event)
        self.visit.asked = event

    def on_recalled(self, event: ev.Recalled) -> None:
        calls = self.recallable()[-event.count :]
        self.visit.transcript.recall([(call.place, call.exchange()) for call in calls])
        self.visit.long |= {call.key: call.whole for call in calls if call.whole}
        self.visit.recalled = True

    def on_replied(self, event: ev.Replied) -> None:
        self.calls.update((c.key, c) for c in self.visit.begin_turn(event, self.usage.steps))
        self.conversation.unread *= event.by_code
        self.secret_names.update(event.secrets)
        self._close_if_settled()

    def on_unanswered(self, event: ev.Unanswered) -> None:
        if not (event.overflow and event.key == "turn" and self.visit.transcript.shrink()):
            self.halt = Halt("model", event.error)

    def on_questioned(self, event: ev.Questioned) -> None:
        visit, turn = self.visit, self.turn
        if not turn.keys and not turn.told:  # The question replaces text that nobody saw.
            visit.transcript.take_back(turn.entry)
        turn.told, visit.question, visit.unsaid = True, event.text, []
        self.conversation.tell(event.text)
        visit.transcript.add("conversation", self.conversation.messages[-1])

    def on_summarised(self, event: ev.Summarised) -> None:
        self.calls[event.key].summary = event.text

    def on_verified(self, event: ev.Verified) -> None:
        self.visit.verdicts[event.key] = event.reasons
        self.rejections[event.key] = self.rejections.get(event.key, 0) + 1 if event.reasons else 0
        if event.reasons:
            self.visit.unsaid = []
            reasons = "".join(f"\n- {reason}" for reason in event.reasons)
            self.visit.transcript.note(f"The work was checked and rejected. Mend this:{reasons}")

    # Calls.

    def on_called(self, event: ev.Called) -> None:
        call = self.calls[event.key]
        if not call.attempts:
            self._count(event.like, +1)
            call.place, self.visit.unsaid = len(self.conversation.messages), []
        self.ledger.start(event, base=len(self.turn.changes))

    def on_spawned(self, event: ev.Spawned) -> None:
        self.on_called(ev.Called(key=event.key, tool=event.tool, like=event.like, idempotent=True))
        self.calls[event.key].status, self.calls[event.key].child = "spawned", event.child
        self.turn.childless.remove(event.key)

    def _count(self, fingerprint: str, starts: int) -> None:
        self.loops.repeats[fingerprint] = self.loops.starts(fingerprint) + starts
        self.turn.repeats[fingerprint] = self.turn.repeats.get(fingerprint, 0) + starts

    def on_returned(self, event: ev.Returned) -> None:
        call = self.calls[event.key]
        self.keep(event.files)
        if event.kind == "unknown":
            self.ledger.lose(call, event.text, self.id, event.overran)
        elif event.kind == "fatal":
            self.fatal = self.fatal or event.text
            self._settle(call, "fatal", "The tool failed.")
        elif event.patch or event.long:
            call.status, call.returned = "returned", event
        else:
            self._accept(call, event)

    def on_looked_up(self, event: ev.LookedUp) -> None:
        call = self.calls[event.key]
        call.looked_up = True
        if event.found == "unknown":
            said = f"{self.ledger.unknown[call.key].error}. Whether it took effect is unknown."
            self.ledger.amend(call.key, description=f"{said} {event.text}")
        elif event.found == "happened":
            self.resolve(call, "happened", event.text, event.patch)
        else:
            self.ledger.resolve(call, happened=False)  # It passes the gate again.

    def on_merged(self, event: ev.Merged) -> None:
        call = self.calls[event.key]
        assert call.returned is not None
        self.change(call.returned.patch)
        self._accept(call, call.returned)

    def _accept(self, call: CallState, returned: ev.Returned) -> None:
        call.files = returned.files
        if returned.long:
            self.visit.long[call.key] = call.whole = returned.text
        if returned.kind == "ok":
            # A repeated payment gets a new receipt number, which must not count as progress.
            digests = "".join(file.digest for file in returned.files)
            news = returned.text + digests if call.idempotent else ""
            self.turn.made_progress |= self.loops.returned(call.fingerprint, news, returned.patch)
        self._settle(call, returned.kind, shown(returned, call.summary))

    def on_refused(self, event: ev.Refused) -> None:
        if event.why == "void":
            self.turn.abandoned = "the user has written since"
        outcome = "argument" if event.why == "argument" else "refused"
        self._settle(self.calls[event.key], outcome, event.text)

    def on_chose(self, event: ev.Chose) -> None:
        self.turn.chosen.add(event.exit)
        self._settle(self.calls[event.key], "chosen", "Chosen.")

    def on_read(self, event: ev.Read) -> None:
        self.turn.made_progress |= self.loops.returned(event.handle, str(event.start), [])
        self._settle(
            self.calls[event.key], "read", page(self.visit.long[event.handle], event.start)
        )

    def on_read_state(self, event: ev.ReadState) -> None:
        self.turn.made_progress |= self.loops.returned("state", event.text, [])
        self._settle(self.calls[event.key], "read", event.text)

    def _settle(self, call: CallState, outcome: str, text: str) -> None:
        text = "\n".join([*call.remarks, text]) if call.remarks else text
        call.status, call.outcome, call.text, call.returned = "settled", outcome, text, None
        self.turn.open.remove(call.key)
        if not call.child:
            self.turn.childless.remove(call.key)
        self._close_if_settled()

    def _close_if_settled(self) -> None:
        if not self.turn.open:
            calls = [self.calls[key] for key in self.turn.keys]
            self.visit.close_turn(self.turn, calls)
            worked = {each.call.name for each in calls if each.outcome == "ok"}
            failed = {each.call.name for each in calls if each.outcome in _FAILURES}
            self.loops.turned(self.turn.made_progress, failed - worked)

    # Work that gave no result.

    def on_faulted(self, event: ev.Faulted) -> None:
        self.fatal = self.fatal or event.error
        if (call := self.calls.get(event.key)) and call.status == "running":
            self.ledger.lose(call, event.error, self.id, overran=True)

    def on_withdrawn(self, event: ev.Withdrawn) -> None:
        for key in event.keys:
            if isinstance(self.busy.pop(key), ev.Called):
                self.ledger.withdraw(call := self.calls[key])
                if not call.attempts:
                    self._count(call.fingerprint, -1)

    def on_interrupted(self, event: ev.Interrupted) -> None:
        for key, intent in self.busy.items():
            self.charge(intent.estimate)
            if isinstance(intent, ev.Called):
                why = f"{intent.tool} was interrupted by a {event.cause}"
                self.ledger.lose(self.calls[key], why, self.id, overran=event.cause != "crash")
        self.busy.clear()

    # Moves and commands, from the run's `Fold`.

    def change(self, patch: Patch) -> None:
        """The one way in which the state changes. Approvals and verdicts were of the old one."""
        if patch:
            self.state = apply(self.state, patch)
            self.revision += 1
            self.visit.verdicts = {}
            if self.visit.turn and self.turn.open:
                self.turn.changes.append(patch)

    def enter(self, phase: str, skip: int = 0, *, after_wait: bool = False) -> None:
        """Begin a visit. After a wait the world has moved on, so repeating things is no loop."""
        if after_wait:
            self.loops = LoopDetector()
        self.loops.entered(phase, self.state, after_turn=self.visit.turn is not None)
        transcript = Transcript.of(self.conversation.messages, skip)
        self.visit, self.halt = Visit(phase, transcript, len(self.ledger.started)), None
        self.visits[phase] = self.visits.get(phase, 0) + 1

    def migrate(self, phase: str, patch: Patch) -> None:
        self.visit.phase = phase
        self.change(patch)

    def fork(self, source: str) -> None:
        for key, lost in self.ledger.unknown.items():
            if lost.idempotency_key == f"{self.id}-{key}":  # It was the source that made the call.
                self.ledger.amend(key, idempotency_key=f"{source}-{key}")
        self.forked, self.halt, self.fatal, self.visit.verdicts = True, None, None, {}

    def share_reply(self) -> None:
        """Give the user the text of the last turn, if that is all that the turn was."""
        turn = self.visit.turn
        if turn and turn.spoke and turn.speech:
            turn.told, self.visit.unsaid = True, []
            self.conversation.tell(turn.reply.text)

    def hear_message(self, text: str, files: tuple[File, ...]) -> None:
        self.share_reply()
        visit, turn = self.visit, self.visit.turn
        if turn and turn.private and not turn.keys:  # The user never saw that reply.
            visit.transcript.take_back(turn.entry)
        self.conversation.hear(text, files)
        self.keep(files)
        visit.transcript.add("conversation", self.conversation.messages[-1])
        visit.question, visit.unsaid, self.halt, self.loops = "", [], None, LoopDetector()
        self.revision += 1

    def hear_signal(self, name: str, patch: Patch) -> None:
        self.change(patch)
        self.visit.heard.add(name)

    def correct(self, patch: Patch) -> None:
        """A person has changed the state, so the guards and code's question are asked again."""
        self.change(patch)
        if patch:
            self.visit.corrected, self.visit.question, self.loops = True, "", LoopDetector()

    def ask_approval(self, key: str, arguments: str) -> None:
        """Pin the arguments that a person is shown. If they have changed, so has the revision."""
        call = self.calls[key]
        self.revision += call.pinned not in ("", arguments)
        if call.pinned != arguments:
            call.pinned, call.approved = arguments, {}

    def approve(self, key: str, approver: str) -> None:
        self.calls[key].approved[approver] = self.revision

    def correct_call(self, key: str, arguments: str, pinned: str) -> None:
        """An approver has changed the arguments. Anyone else approved other ones."""
        call = self.calls[key]
        call.proposed, call.call = (
            call.proposed or call.call,
            replace(call.call, arguments=arguments),
        )
        call.pinned, call.approved = pinned, {}
        call.remarks.append(f"[A person corrected the arguments to {pinned}]")

    def consent_by_message(self, key: str, text: str) -> None:
        """The message is a decision, so it voids nothing, and the model need not answer it."""
        self.conversation.overhear(text, ())
        self.calls[key].remarks.append(f"[The user confirmed this call, writing {as_json(text)}]")
        self.approve(key, "owner")

    def reject(self, key: str, why: str) -> None:
        self.turn.abandoned = "a call before it was rejected"
        self._settle(self.calls[key], "rejected", f"Not run: {why}")

    def review(self, trigger: str, accepted: bool, why: str) -> None:
        """A person has judged work that the exit's verifier kept rejecting."""
        self.rejections[trigger], self.loops = 0, LoopDetector()
        if accepted:
            self.visit.verdicts[trigger] = ()
        else:
            self.visit.reviewed = True
            self.visit.transcript.note(f"The work was reviewed, and {why}")

    def resolve(self, call: CallState, verdict: str, result: str, patch: Patch) -> bool:
        """Settle an unknown outcome. False if the run has left that call's turn."""
        happened = verdict == "happened"
        self.ledger.resolve(call, happened)
        self.change(patch)
        self.visit.confirmed += [call.key] * happened
        if not (self.visit.turn and call.key in self.turn.open):
            return False
        if happened:
            self.turn.made_progress = True
            self._settle(call, "ok", result or "A person confirmed that this happened.")
        elif verdict == "retry":
            self.approve(call.key, "operator")  # The owner's consent stands only if it is not void.
        else:
            self._settle(
                call, "not_run", f"A person found that this did not happen. {result}".strip()
            )
        return True

    def confirm(self, key: str) -> None:
        """Refuse a repeat of this call: a person has said that its child's lost call happened."""
        self.visit.confirmed.append(key)

    def resume(self, cause: str, budget: Budget | None) -> None:
        """Go on after a pause that had this cause. `budget` replaces the limits that ran out."""
        visit = self.visit
        self.halt = visit.transcript.room = None
        if cause in ("loop", "stuck"):
            self.loops = LoopDetector()
            again = "transient", "not_run"
            visit.by_code = [k for k in visit.by_code if self.calls[k].outcome not in again]
        for key in self.ledger.unknown:
            self.calls[key].looked_up = False
        if budget:
            whose = visit.phase if cause == "phase_budget" else WHOLE_RUN
            self.budgets[whose] = self.budgets.get(whose, budget) | budget
