"""Reports as plain text: what failed, then the figures with a column for each report."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from ...tools.text import cut, legible
from .report import Evaluation, Rate, Summary, Trial

Row = list[str]


def describe(reports: Sequence[Evaluation]) -> str:
    lines: list[str] = []
    for report in reports:
        lines += _problems(report)
    if len(reports) > 1:
        lines += _differences(reports)
    return "\n".join([*lines, *_table([*_figures(reports)])])


def one_line(text: str) -> str:
    """Text from a case or a model must not move the cursor, or pass for a line of ours."""
    return legible(" ".join(text.split()))


def title(report: Evaluation) -> str:
    return f"{report.workflow}{' (flat)' * report.flat} on {report.model}"


def _problems(report: Evaluation) -> Iterator[str]:
    trials = [trial for trial in report.trials if trial.outcome != "passed"]
    if trials:
        yield one_line(f"{title(report)}:")
        for trial in trials:
            if trial.turns or trial.show:  # Those that never began are only counted.
                yield from _problem(trial, report.repeats)
        yield ""


def _problem(trial: Trial, repeats: int) -> Iterator[str]:
    which = trial.case + (f", repeat {trial.repeat}" if repeats > 1 else "")
    if trial.outcome == "unscored":
        yield one_line(f"UNSCORED {which}")
        yield "  " + one_line(trial.error)
    else:
        yield one_line(f"FAILED {which}, in phase {trial.phase}")
    for number, turn in enumerate(trial.turns, 1):
        place = f"turn {number}, " if len(trial.turns) > 1 else ""
        for name, reason in turn.failures.items():
            yield "  " + one_line(f"{place}{name}: {cut(reason, 400)}")
    if trial.show:
        yield "  " + legible(trial.show).replace("\n", " ")


def _differences(reports: Sequence[Evaluation]) -> Iterator[str]:
    """The cases on which the reports disagree."""
    passes = [report.by_case() for report in reports]
    shared = [name for name in passes[0] if all(name in each for each in passes)]
    rows = [
        [name, *(f"{sum(each[name])}/{len(each[name])}" for each in passes)]
        for name in shared
        if len({sum(each[name]) / len(each[name]) for each in passes}) > 1
    ]
    if rows:
        yield from [*_table([["Cases that differ", *map(title, reports)], *rows]), ""]
    if any(len(each) != len(shared) for each in passes):
        yield from [f"The reports scored different cases: only {len(shared)} are in all.", ""]


def _figures(reports: Sequence[Evaluation]) -> Iterator[Row]:
    sums = [report.summary for report in reports]
    yield ["", *map(title, reports)]
    yield ["Cases × repeats", *(f"{r.summary.cases} × {r.repeats}" for r in reports)]
    if any(s.unscored for s in sums):
        yield ["Unscored trials", *(str(s.unscored) for s in sums)]
    yield ["pass^1", *(_percent(s.pass_1) for s in sums)]
    for k in sorted({report.repeats for report in reports} - {1}):
        yield [
            f"pass^{k}",
            *(_percent(r.summary.pass_k) if r.repeats == k else "" for r in reports),
        ]
    for name in _union(s.expectations for s in sums):
        yield [f"Turns passing {name}", *(_rate(s.expectations.get(name)) for s in sums)]
    for phase in _union(s.failures_by_phase for s in sums):
        yield [f"Failures in {phase}", *(str(s.failures_by_phase.get(phase, 0)) for s in sums)]
    yield ["Steps per trial", *(f"{s.per_trial.steps:.1f}" for s in sums)]
    yield ["Tokens per trial", *(f"{s.per_trial.tokens:,.0f}" for s in sums)]
    yield ["Seconds per trial", *(f"{s.per_trial.seconds:,.1f}" for s in sums)]
    yield ["Tokens in all", *(f"{s.total.tokens:,.0f}" for s in sums)]
    yield ["Cost in all", *map(_cost, sums)]
    yield ["Seconds in all", *(f"{s.total.seconds:,.1f}" for s in sums)]


def _union(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in group))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _rate(rate: Rate | None) -> str:
    return f"{rate.passed}/{rate.total} {_percent(rate.passed / rate.total)}" if rate else "-"


def _cost(summary: Summary) -> str:
    return f"${summary.total.cost:,.4f}" if summary.total.cost else "-"


def _table(rows: list[Row]) -> Iterator[str]:
    rows = [[*map(one_line, row)] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        line = label + " " * (widths[0] - cell_len(label))
        for cell, width in zip(cells, widths[1:], strict=True):
            line += " " * (3 + width - cell_len(cell)) + cell
        yield line.rstrip()
