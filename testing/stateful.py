"""The Hypothesis state machine, whose rules apply random steps to a simulated run."""

from itertools import chain
from typing import Any, ClassVar, Unpack

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from ..fsm import Run, Workflow
from .explore.moves import Moves
from .explore.scout import Scout
from .explore.seeds import Seeds
from .generate.values import Dice
from .sim.simulation import Simulation
from .sim.steps import Step
from .subject import Options, Subject

_MACHINE = st.runner()  # Made once, since Hypothesis validates each new strategy at length.


@st.composite
def _steps(draw: st.DrawFn, *kinds: str) -> list[Step]:
    moves = draw(_MACHINE).moves
    if moves.over:
        return []
    steps = (step for kind in kinds for step in getattr(moves, kind)(Dice.of(draw)))
    return [*map(moves.plausible, steps)]


@st.composite
def _trails(draw: st.DrawFn) -> int:
    return Dice.of(draw).below(1 + len(draw(_MACHINE).seeds.corpus))


class WorkflowMachine(RuleBasedStateMachine):
    """A Hypothesis `RuleBasedStateMachine` in which each example is one simulated run.

    Subclass the result of `state_machine` to add rules of your own.

    Attributes:
        simulation: The `Simulation` of the current example, for your rules to act on.
    """

    seeds: ClassVar[Seeds]

    def __init__(self) -> None:
        super().__init__()
        self.simulation = Simulation(self.seeds.subject)
        self.moves = Moves(self.seeds, self.simulation)

    @property
    def run(self) -> Run:
        """The current example's run, as it stands now."""
        return self.simulation.run

    def teardown(self) -> None:
        """Close the simulation. Hypothesis calls this after each example."""
        self.simulation.close()

    @initialize(number=_trails())
    def follow_a_trail(self, number: int) -> None:
        """Start the run, and replay a trail: steps known to get deep into the workflow."""
        trails = [(), *self.seeds.corpus]
        self.simulation.play([*trails[number], Step("start", self.seeds.messages[0])])

    @rule(steps=_steps("forward"))
    def go_forward(self, steps: list[Step]) -> None:
        """Give the run what it waits for, such as a valid call or an approval."""
        self.simulation.play(steps)

    @rule(steps=_steps("misbehave"))
    def the_model_misbehaves(self, steps: list[Step]) -> None:
        """Send any reply, such as an invalid call, or have the model's server fail."""
        self.simulation.play(steps)

    @rule(steps=_steps("interrupt", "go_on"))
    def a_person_interrupts(self, steps: list[Step]) -> None:
        """Send a message, signal, resume or cancel that the run did not ask for."""
        self.simulation.play(steps)

    @rule(steps=_steps("break_tool", "go_on"))
    def a_tool_fails(self, steps: list[Step]) -> None:
        """Make a tool fail or hang, and continue the run."""
        self.simulation.play(steps)

    @rule(steps=_steps("break_process", "go_on"))
    def a_process_dies(self, steps: list[Step]) -> None:
        """Crash or freeze the process at a journal write, and continue the run."""
        self.simulation.play(steps)


def state_machine(workflow: Workflow, **options: Unpack[Options]) -> type[WorkflowMachine]:
    """Explore a workflow, and return a Hypothesis state machine for it, to subclass.

    Unlike `check`, the machine does not require that every exit is taken.

    Args:
        workflow: The workflow to test.
        **options: As for `check`, such as `deps`, `examples` and `invariants`. There are
            `follow_ups` only if they are asked for.
    """
    options.setdefault("follow_ups", False)
    scout = Scout(Seeds(Subject(workflow, **options)))
    for _ in chain(scout.follow(), scout.search()):
        if scout.steps > min(scout.last_news + 300, 3000):
            break
    return machine_after(scout)


def machine_after(scout: Scout) -> type[WorkflowMachine]:
    """A machine whose examples start from the scout's corpus."""
    seeds = scout.seeds
    seeds.corpus = scout.corpus.trails()
    name = f"Machine_{''.join(filter(str.isalnum, seeds.subject.workflow.name))}"
    # Without the digest, workflows of the same name would share entries in the example database.
    digest = repr([seeds.subject.workflow, [*seeds.subject.tools], seeds.corpus]).encode()
    body: dict[str, Any] = {"seeds": seeds, "_hypothesis_internal_add_digest": digest}
    return type(name, (WorkflowMachine,), body)


def without_deadline(given: settings | None) -> settings:
    """A run has no deadline, and its steps are too large for Hypothesis's health checks."""
    return settings(given, deadline=None, suppress_health_check=list(HealthCheck))
