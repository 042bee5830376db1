"""The Hypothesis state machine that throws everything at a run."""

from typing import Any, ClassVar, Unpack

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from ..fsm import Run, Workflow
from .explore.moves import Player
from .explore.scout import Scout
from .explore.seeds import Hints
from .generate.values import Dice
from .sim.simulation import Simulation
from .sim.steps import Step
from .subject import Options, Subject

_MACHINE = st.runner()  # Made once, since Hypothesis validates each new strategy at length.


@st.composite
def _steps(draw: st.DrawFn, *moves: str) -> list[Step]:
    player = draw(_MACHINE).player
    if player.over:
        return []
    return [step for move in moves for step in getattr(player, move)(Dice.of(draw))]


@st.composite
def _trails(draw: st.DrawFn) -> int:
    return Dice.of(draw).below(1 + len(draw(_MACHINE).hints.trails))


class WorkflowMachine(RuleBasedStateMachine):
    """One example is one run. Your own rules act on it through `self.simulation`."""

    hints: ClassVar[Hints]

    def __init__(self) -> None:
        super().__init__()
        self._begin()

    def _begin(self) -> None:
        self.simulation = Simulation(self.hints.subject)
        self.player = Player(self.hints, self.simulation)

    @property
    def run(self) -> Run:
        return self.simulation.run

    def teardown(self) -> None:
        self.simulation.close()

    def _play(self, steps: list[Step]) -> None:
        self.simulation.play(steps)

    @initialize(number=_trails())
    def follow_a_trail(self, number: int) -> None:
        self._trail, trails = number, [(), *self.hints.trails]
        self.simulation.play([*trails[number % len(trails)], Step("start", self.hints.messages[0])])

    @rule(steps=_steps("forward"))
    def go_forward(self, steps: list[Step]) -> None:
        self._play(steps)

    @rule(steps=_steps("misbehave"))
    def the_model_misbehaves(self, steps: list[Step]) -> None:
        self._play(steps)

    @rule(steps=_steps("interrupt", "go_on"))
    def a_person_interrupts(self, steps: list[Step]) -> None:
        self._play(steps)

    @rule(steps=_steps("break_tool", "go_on"))
    def a_tool_fails(self, steps: list[Step]) -> None:
        self._play(steps)

    @rule(steps=_steps("mishap", "go_on"))
    def a_process_dies(self, steps: list[Step]) -> None:
        self._play(steps)


class TirelessMachine(WorkflowMachine):
    """Spends the steps after a run's end on another run, which a user's rules would not expect."""

    def _play(self, steps: list[Step]) -> None:
        super()._play(steps)
        if self.player.over:
            self.simulation.close()
            self._begin()
            self.follow_a_trail(self._trail + 1)

    def teardown(self) -> None:
        super().teardown()
        del self.simulation, self.player  # Hypothesis keeps its machines for long.


def state_machine(workflow: Workflow, **options: Unpack[Options]) -> type[WorkflowMachine]:
    """A `RuleBasedStateMachine` for this workflow, to subclass. It takes the options of `check`."""
    scout = Scout(Hints(Subject(workflow, **options)))
    scout.follow_guides()
    scout.explore(1000, patience=200)
    return machine_after(scout, WorkflowMachine)


def machine_after(scout: Scout, kind: type[WorkflowMachine]) -> type[WorkflowMachine]:
    hints = scout.hints
    hints.trails = scout.trails()
    name = f"Machine_{''.join(filter(str.isalnum, hints.subject.workflow.name))}"
    # The digest keeps apart, in the example database, workflows that share a name.
    digest = repr([hints.subject.workflow, [*hints.subject.tools], hints.trails]).encode()
    body: dict[str, Any] = {"hints": hints, "_hypothesis_internal_add_digest": digest}
    return type(name, (kind,), body)


def unhurried(given: settings | None) -> settings:
    """A run has no deadline, and its steps are too large for Hypothesis's health checks."""
    return settings(given, deadline=None, suppress_health_check=list(HealthCheck))
