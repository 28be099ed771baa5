"""Run the benchmarks, and print a Markdown table for each family."""

import argparse
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterable

import polars as pl
from threadpoolctl import threadpool_info

from benchmarks import first_use, interrupts, jobs
from benchmarks.race import Job, Timing, duration, measure

RACES = ("goals", "small", "usual", "large")
TRIALS = {"first-use": first_use.run, "ctrl-c": interrupts.run}
SUITES = (*RACES, "quality", *TRIALS)
HEADER = (
    "| job | ours | MB | best rival | ratio | goal | notes |\n" + "| --- " * 7 + "|"
)


def main() -> None:
    families = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=str(families))
    parser.add_argument("-k", default="", help="only jobs that match this pattern")
    parser.add_argument(
        "--suite",
        nargs="+",
        choices=SUITES,
        default=SUITES,
        help="the jobs with a goal; every verb on 1,000 rows, its usual size, or 10x; "
        "errors on held-out rows; first calls in a new process; the wait after Ctrl-C",
    )
    parser.add_argument("--tsplib", metavar="FOLDER", help="TSPLIB files, for routes")
    parser.add_argument("--spectra", metavar="FOLDER", help="spectra, for selection")
    args = parser.parse_args()
    folders = {"TSPLIB": args.tsplib, "SPECTRA": args.spectra}
    os.environ.update({name: path for name, path in folders.items() if path})
    print(setting())

    families = args.families or [name for name in families if name != "spark"]
    for family in families:
        module = importlib.import_module(f"{jobs.__name__}.{family}")
        usual: dict[str, float] = {}
        for suite in filter(args.suite.__contains__, RACES):
            found = module.goals() if suite == "goals" else module.breadth(suite)
            chosen = [job for job in found if re.search(args.k, job.name)]
            if chosen:
                print(f"\n### {family}: {suite}\n\n{HEADER}", flush=True)
                run(chosen, suite, usual)
        if "quality" in args.suite and hasattr(module, "quality"):
            print(f"\n### {family}: quality\n", flush=True)
            module.quality()
    for suite in filter(args.suite.__contains__, TRIALS):
        print(f"\n### {suite}\n", flush=True)
        TRIALS[suite](families, args.k)


def setting() -> str:
    """Say what the rivals run on, since a held-back BLAS would flatter us."""
    for library in ("numpy", "scipy.linalg", "sklearn"):  # each loads its own pool
        importlib.import_module(library)
    pools = {
        " ".join(filter(None, [pool["internal_api"], pool.get("architecture")]))
        + f", {pool['num_threads']} threads"
        for pool in threadpool_info()
    }
    ours = f"Polars and tidyverbs, {pl.thread_pool_size()} threads"
    return "; ".join([f"Python {sys.version.split()[0]}", ours, *sorted(pools)])


def run(chosen: Iterable[Job], suite: str, usual: dict[str, float]) -> None:
    for job in chosen:
        race, warm = job.setup(), job.warm_up is not None
        if job.warm_up:
            job.warm_up()
        ours, *theirs = measure([race.ours, *race.rivals.values()], warm=warm)
        rivals = dict(zip(race.rivals, theirs, strict=True))
        results = {name: timing.result for name, timing in rivals.items()}

        notes = [race.note(ours.result, results)] if race.note else []
        notes += [
            f"**DISAGREES with {name}**"
            for name, result in results.items()
            if race.agree and not race.agree(ours.result, result)
        ]
        if suite == "usual":
            usual[job.name] = ours.seconds
        elif suite == "large" and ours.seconds > 20 * usual.get(job.name, ours.seconds):
            notes.append(f"**GROWS {ours.seconds / usual[job.name]:.0f}x**")
        print(row(job, ours, rivals, notes), flush=True)


def row(job: Job, ours: Timing, rivals: dict[str, Timing], notes: list[str]) -> str:
    rival, ratio, goals = "", 0.0, {}
    if rivals:
        name = min(rivals, key=lambda name: rivals[name].seconds)
        rival = f"{name}, {duration(rivals[name].seconds)}"
        ratio = rivals[name].seconds / ours.seconds
        notes = notes + ["**SLOWER**"] * (ratio < 1)
    if job.ratio:
        goals[f"{job.ratio:,g}x"] = ratio >= job.ratio
    if job.seconds:
        goals[duration(job.seconds)] = ours.seconds <= job.seconds
    if job.megabytes:
        goals[f"{job.megabytes:,.0f} MB"] = ours.megabytes <= job.megabytes
    cells = [
        job.name,
        duration(ours.seconds),
        f"{ours.megabytes:,.0f}",
        rival,
        f"{ratio:,.{int(ratio < 100)}f}x" if rivals else "",
        ", ".join(goal if met else f"**{goal} MISSED**" for goal, met in goals.items()),
        "; ".join(notes),
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
