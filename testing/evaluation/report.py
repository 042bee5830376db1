"""`Evaluation`: every trial and turn, and the figures that are computed from them."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, computed_field


class Spent(BaseModel):
    """What a turn, a trial or an evaluation used."""

    steps: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    tokens: float = 0
    cost: float = 0  # In US dollars. 0 if the model's price is not known.
    seconds: float = 0


class TurnResult(BaseModel):
    """One turn of one trial. If the turn could not be played, it has no `run_id`."""

    case: dict[str, Any]  # What the checks got: the action, the expectations and the labels.
    run_id: str | None = None
    status: str | None = None
    reason: str = ""
    phase: str | None = None  # The last phase that the run was in, before any end.
    path: list[str] = []
    message: str = ""
    state: Any = None
    output: Any = None
    calls: list[dict[str, Any]] = []  # Of this turn only, as is the usage.
    usage: Spent = Spent()
    results: dict[str, bool] = {}  # By expectation or check.
    failures: dict[str, str] = {}  # The reason for each false result.


class Trial(BaseModel):
    """One repeat of one case."""

    case: str
    repeat: int  # From 1.
    outcome: Literal["passed", "failed", "unscored"]
    error: str = ""  # Why it is unscored, such as an outage.
    phase: str | None = None  # Of its first failure.
    show: str | None = None  # The command that opens the first run to fail, or else the last run.
    turns: list[TurnResult] = []


class Rate(BaseModel):
    """How many passed, out of how many."""

    passed: int = 0
    total: int = 0


class Summary(BaseModel):
    """An evaluation's figures. Unscored trials count only in `trials` and `unscored`."""

    cases: int
    trials: int
    passed: int
    failed: int
    unscored: int
    pass_1: float | None  # The mean, over the cases, of the share of their trials that passed.
    pass_k: float | None  # The share of the fully scored cases that passed every time.
    expectations: dict[str, Rate]  # In turns.
    failures_by_phase: dict[str, int]  # In trials.
    total: Spent
    per_trial: Spent


class Evaluation(BaseModel):
    """The report of one workflow on one model. `print` shows it as a table.

    Attributes:
        format: The version of the report's JSON format.
        key: The evaluation's name. Pass it to `evaluate` again to resume.
        workflow: The workflow's name.
        model: The model's name, or several joined by " + ".
        flat: Whether the flat baseline was run in place of the workflow.
        repeats: How many times each case was run.
        trials: Each repeat of each case, with its turns.
    """

    format: Literal[1] = 1
    key: str
    workflow: str
    model: str
    flat: bool
    repeats: int
    trials: list[Trial]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        """The figures computed from the trials: pass rates, failures by phase, and usage."""
        scored = [trial for trial in self.trials if trial.outcome != "unscored"]
        turns = [turn for trial in scored for turn in trial.turns]
        cases = self.by_case().values()
        whole = [all(passes) for passes in cases if len(passes) == self.repeats]
        failed = Counter(trial.phase or "" for trial in scored if trial.outcome == "failed")
        total = {name: sum(getattr(t.usage, name) for t in turns) for name in Spent.model_fields}
        return Summary(
            cases=len({trial.case for trial in self.trials}),
            trials=len(self.trials),
            passed=len(scored) - failed.total(),
            failed=failed.total(),
            unscored=len(self.trials) - len(scored),
            pass_1=fmean(map(fmean, cases)) if cases else None,
            pass_k=fmean(whole) if whole else None,
            expectations=_rates(turns),
            failures_by_phase=dict(failed.most_common()),
            total=Spent(**total),
            per_trial=Spent(**{name: sum_ / (len(scored) or 1) for name, sum_ in total.items()}),
        )

    def by_case(self) -> dict[str, list[bool]]:
        """For each case's name, whether each of its scored trials passed."""
        passes = defaultdict(list)
        for trial in self.trials:
            if trial.outcome != "unscored":
                passes[trial.case].append(trial.outcome == "passed")
        return dict(passes)

    def reaches(self, min_pass: float) -> bool:
        """Whether every trial was scored, and pass^1 is at least `min_pass`."""
        summary = self.summary
        return not summary.unscored and round(summary.pass_1 or 0, 9) >= min_pass

    def __str__(self) -> str:
        from .table import describe

        return describe([self])


def _rates(turns: list[TurnResult]) -> dict[str, Rate]:
    rates: dict[str, Rate] = defaultdict(Rate)
    for turn in turns:
        for name, passed in turn.results.items():
            rates[name].passed += passed
            rates[name].total += 1
    return dict(rates)


def load_reports(path: str | os.PathLike[str]) -> list[Evaluation]:
    """A saved report, or a saved list of them."""
    data = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
    try:
        if data.startswith(b"["):
            return TypeAdapter(Annotated[list[Evaluation], Field(min_length=1)]).validate_json(data)
        return [Evaluation.model_validate_json(data)]
    except ValidationError as error:
        first = error.errors()[0]
        fault = " ".join([*map(str, first["loc"]), first["msg"]])
        raise ValueError(f"{path} is not a report from `phasegate eval`: {fault}") from None
