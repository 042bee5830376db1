import asyncio
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.chaos import checks, trees
from benchmarks.chaos.figures import wrong
from benchmarks.chaos.ledger import Entry
from benchmarks.chaos.play import FEWEST_RUNS, measure
from benchmarks.chaos.records import Ask, Order


@pytest.mark.parametrize(
    "stores", ["sentinel postgres", pytest.param("redis sqlite", marks=pytest.mark.optin)]
)
@pytest.mark.slow
async def test_no_run_is_lost_no_effect_doubled_and_no_caller_misled(stores, tmp_path_factory):
    async def faults(store):
        folder = tmp_path_factory.mktemp(store)
        figures = await measure(store, folder, FEWEST_RUNS, rounds=1, workers=2)
        return {f"{store}: {name}": figures[name] for name in wrong(figures, FEWEST_RUNS)}

    # Side by side, as much of the time goes on waiting for leases to lapse.
    assert await asyncio.gather(*map(faults, stores.split())) == [{}, {}]


@pytest.mark.slow
async def test_trees_pay_each_leaf_once_when_workers_are_killed_and_frozen(tmp_path):
    count = trees.FEWEST_TREES
    figures = await trees.measure("redis", tmp_path, count, rounds=1, workers=2, outages=False)
    assert {name: figures[name] for name in trees.wrong(figures, count)} == {}
    assert (figures["runs"], figures["workers killed"]) == (9 * count, 1)


def case(told, status, keys="", stamp="s", runs=1):
    """An order whose callers were `told` this, and that was paid under each of these keys."""
    pairs = (each.split("=") for each in f"start=yes {told}".split())
    order = Order(1, [Ask(verb, False, 1, told=answer, run_id="r") for verb, answer in pairs])
    state = SimpleNamespace(paid=status == "completed", stamp=stamp)
    run = SimpleNamespace(id="r", status=status, state=state, created=datetime.now(UTC))
    payments = [Entry(key, 1, 1, 1) for key in keys]
    return checks.Case(order, [run] * runs, [Entry("s", 2, 1, 1)], payments, payments)


@pytest.mark.parametrize(
    ("given", "caught"),
    [
        (case("approve=yes reject=no", "completed", "a"), ""),
        (case("approve=unknown reject=no", "completed", "a"), ""),
        (case("approve=yes retry=yes", "completed", "aa"), ""),
        (case("approve=yes cancel=yes", "cancelled"), ""),
        (case("approve=yes", "completed", "a", runs=2), "lost"),
        (case("approve=yes", "completed", "aa"), "unasked"),
        (case("approve=yes retry=yes", "completed", "ab"), "doubled falsehoods"),
        (case("approve=yes", "completed", "a", stamp="-"), "stamp_lost"),
        (case("approve=yes", "completed"), "falsehoods"),
        (case("approve=failed", "completed", "a"), "falsehoods"),
        (case("approve=yes reject=yes cancel=yes", "cancelled"), "falsehoods"),
        (case("approve=unknown reject=yes", "gave_up", "a"), "falsehoods"),
        (case("approve=yes cancel=yes", "completed", "a"), "falsehoods"),
        (case("approve=yes cancel=no", "cancelled"), "falsehoods"),
        (case("approve=lost reject=yes", "gave_up"), "falsehoods"),
    ],
)
def test_the_checks_catch_what_they_should(given, caught):
    names = ["lost", "doubled", "unasked", "stamp_lost", "falsehoods"]
    assert [name for name in names if getattr(checks, name)(given)] == caught.split()
