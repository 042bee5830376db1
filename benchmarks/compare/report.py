"""From results.json to the tables and the chart of docs/performance.md.

    python -m benchmarks.compare.report

A table stands between `<!-- NAME -->` and `<!-- /NAME -->`.
"""

import json
import re
from math import ceil
from pathlib import Path

from phasegate.fsm.runtime.lease import RENEW_SECONDS
from phasegate.store.protocol import LEASE_SECONDS

from .arena import BASELINE, OURS, ROOT

RESULTS = Path(__file__).with_name("results.json")
PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"
RUNS_A_DAY, PEAK, MODEL_SECONDS, BUSY = 10_000_000, 3, 2, 0.6  # What the sizing assumes.


def table(head, rows):
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def size(count):
    return f"{count / 1e3:.0f} KB" if count < 1e6 else f"{count / 1e6:.1f} MB"


def spread(ratio):
    low, middle, high = ratio
    return f"{middle:.2f}×" + (f" ({low:.2f}–{high:.2f})" if low < high else "")


def short(found):
    head = ["8 steps", "CPU", "Over the loop", "Redis's CPU", "Stored", "Sent to the model"]
    rows = [
        [name, ms(r["cpu"]), spread(r["ratio"]), redis_cpu(r), size(r["stored"]), size(r["sent"])]
        for name, r in found.items()
    ]
    return table(head, rows)


def redis_cpu(run):
    return ms(run["redis_cpu"]) if run["redis_commands"] > 1 else "–"


def long(found):
    return "\n\n".join(one_length(steps, runs) for steps, runs in found.items())


def one_length(steps, runs):
    head = [f"{steps} steps", "CPU", "Over the loop", "Step 8", f"Step {steps}", "Growth", "Stored"]
    rows = [
        [
            name,
            ms(r["cpu"]),
            f"{r['cpu'] / runs[BASELINE]['cpu']:.2f}×",
            ms(r["early"]),
            ms(r["late"]),
            f"{r['late'] / r['early']:.1f}×",
            size(r["stored"]),
        ]
        for name, r in runs.items()
    ]
    return table(head, rows)


def conversation(found):
    turns = found["turns"]
    head = [f"{turns} messages", "Turn 10", f"Turn {turns}", "Growth", "Stored"]
    rows = [
        [
            name,
            ms(r["early"]),
            ms(r["late"]),
            f"{r['late'] / r['early']:.1f}×",
            size(r["stored"]),
            size(r["sent"]),
        ]
        for name, r in found["contenders"].items()
    ]
    return table([*head, f"Sent at turn {turns}"], rows)


def busy(found):
    rows = [
        [name, f"{r['rate']:.0f}", spread(r["ratio"]), ms(r["cpu"])] for name, r in found.items()
    ]
    return table(["100 at once", "Runs a second", "Over the loop", "CPU a run"], rows)


def crowd(found):
    rows = [
        ["Completed, each with the script's calls", f"{found['runs']:,}"],
        ["Time for all, of which 8 s is the model's", f"{found['wall']:.1f} s"],
        ["CPU a run", ms(found["cpu"] / found["runs"])],
        ["Peak resident memory", f"{found['peak_mb']:.0f} MB"],
        ["Scripts run in Redis for a run", f"{found['redis_scripts'] / found['runs']:.0f}"],
        [
            f"Least that was left of any lease of {LEASE_SECONDS:g} s",
            f"{found['lease_left']:.1f} s",
        ],
    ]
    return table([f"{found['runs']:,} at once", "phasegate"], rows)


def waiting(found):
    jobs = {"list": "List 50 by workflow, status and owner", "wake": "Wake one and let it go"}
    rows = [[label, *(f"{time:.2f} ms" for time in found[job])] for job, label in jobs.items()]
    return (
        f"{table(['Runs in the store', '100', format(found['many'], ',')], rows)}\n\n"
        f"A controller's heap changed by {found['heap_growth']:+,} bytes as it left "
        f"{found['left']:,} more runs waiting."
    )


def startup(found):
    labels = {
        "import": '`python -c "import openai"`',
        "help": "`phasegate --help`",
        "gifts": "The offline gift run, start to cards",
        "first gifts": "The same, the first time, when it indexes the sample shops",
    }
    rows = [[labels[name], ms(s), f"{s / found['import']:.2f}×"] for name, s in found.items()]
    return table(["Command", "Time", "Over the import"], rows)


def profile(found):
    rows = [[part, f"{share:.0%}"] for part, share in found.items()]
    return table(["A run of 8 steps", "Share of CPU"], rows)


def machine(found):
    return (
        "Measured on {cores} cores of {processor}, with {system}, Python {python}, Redis {redis}\n"
        "and `openai` {openai}. The load average over the last five minutes was {load:.1f}."
    ).format(**found)


def sizing(results):
    run, crowd = results["busy"][OURS], results["crowd"]
    peak, lasts = PEAK * RUNS_A_DAY / 86_400, 8 * MODEL_SECONDS
    cores = peak * crowd["cpu"] / crowd["runs"]
    scripts = results["short"][OURS]["redis_scripts"]
    renewing = scripts + lasts / RENEW_SECONDS
    redis_cores = peak * run["redis_cpu"] * renewing / run["redis_scripts"]
    rows = [
        ["Runs a second", f"{peak:.0f}"],
        [f"Runs under way, at {lasts} s each", f"{peak * lasts:,.0f}"],
        ["Cores busy, at the CPU a run of 1,000 at once", f"{cores:.0f}"],
        [f"Worker processes, a core each at {BUSY:.0%}", f"{ceil(cores / BUSY)}"],
        [
            f"Redis scripts a second: {scripts:.0f} a run, and the renewals",
            f"{peak * renewing:,.0f}",
        ],
        ["Redis cores busy, at its CPU a script with 100 at once", f"{redis_cores:.1f}"],
        ["Redis memory for each day's runs", f"{RUNS_A_DAY * run['stored'] / 1e9:.0f} GB"],
    ]
    return table([f"{RUNS_A_DAY:,} runs a day", "At the peak"], rows)


TABLES = {
    each.__name__: each
    for each in (short, long, conversation, busy, crowd, waiting, startup, profile, machine)
}


def chart(found):
    ratios = sorted((run["ratio"][1], name) for name, run in found.items())
    scale, height = 420 / ratios[-1][0], 50 + 28 * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height}"'
        ' font-family="sans-serif" font-size="14" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">'
        "CPU for a run of 8 steps, over a hand-written loop (less is better)</text>",
    ]
    for number, (ratio, name) in enumerate(ratios):
        y, width = 42 + 28 * number, round(ratio * scale)
        colour = "#1f6feb" if name == OURS else "#a8b1bb"
        parts += [
            f'<text x="210" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="220" y="{y}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{226 + width}" y="{y + 15}">{ratio:.2f}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def page(text, results):
    tables = {name: write(results[name]) for name, write in TABLES.items() if name in results}
    tables["sizing"] = sizing(results)

    def fill(found):
        return f"<!-- {found[1]} -->\n{tables[found[1]]}\n<!-- /{found[1]} -->"

    return re.sub(rf"<!-- ({'|'.join(tables)}) -->.*?<!-- /\1 -->", fill, text, flags=re.DOTALL)


def publish():
    results = json.loads(RESULTS.read_text())
    PAGE.write_text(page(PAGE.read_text("utf-8"), results), "utf-8")
    CHART.write_text(chart(results["short"]), "utf-8")


if __name__ == "__main__":
    publish()
