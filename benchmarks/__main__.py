"""Run workloads for us and for the peers in turn, and print the figures as Markdown."""

from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from benchmarks.measuring import Measurement, measure
from benchmarks.workloads import FEATURES, MAIN, MORE, Workload

WORKLOADS = MAIN | MORE | FEATURES


@click.command(
    epilog=f"The main ones, run by default: {', '.join(MAIN)}. More: {', '.join(MORE | FEATURES)}."
)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)), metavar="[WORKLOAD]...")
@click.option("--scale", default=1.0, help="Multiplies each workload's size.")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--only", multiple=True, help="Run only the contestants with these labels.")
def main(names: tuple[str, ...], scale: float, repeats: int, only: tuple[str, ...]) -> None:
    for name in names or MAIN:
        workload = WORKLOADS[name]
        contestants = [c for c in workload.contestants if not only or c.label in only]
        workload = replace(workload, size=max(1, round(workload.size * scale)), contestants=contestants)
        with TemporaryDirectory() as scratch:
            rounds = [[measure(workload, c, Path(scratch)) for c in contestants] for _ in range(repeats)]
        report(workload, list(zip(*rounds, strict=True)))


def report(workload: Workload, by_contestant: list[tuple[Measurement, ...]]) -> None:
    title = workload.title.format(workload.size)
    contents = {taken.rows for runs in by_contestant for taken in runs} - {None}
    if len(contents) > 1 or any(count == 0 for count, _ in contents):
        raise click.ClickException(f"{title}: the rows differ; their counts and hashes are {contents}.")
    click.echo(f"\n{title}" + "".join(f" ({count:,} rows agree)" for count, _ in contents))
    click.echo("\n| | Median s | Range | Ratio | CPU s | Peak MB | Added MB |\n|---|--:|--:|--:|--:|--:|--:|")
    reference = median(taken.seconds for taken in by_contestant[0])
    for contestant, runs in zip(workload.contestants, by_contestant, strict=True):
        label, times = contestant.label, [taken.seconds for taken in runs]
        if workload.requests_a_second:
            span = median(taken.request_seconds for taken in runs)
            label += f": requests over {span:.1f} s, at most {max(t.refusals for t in runs)} refused"
        peak = median(taken.peak_bytes for taken in runs) / 1e6
        added = median(taken.peak_bytes - taken.baseline_bytes for taken in runs) / 1e6
        click.echo(
            f"| {label} | {median(times):.2f} | {min(times):.2f}-{max(times):.2f} "
            f"| {median(times) / reference:.2f} | {median(taken.cpu_seconds for taken in runs):.2f} "
            f"| {peak:,.0f} | {added:,.0f} |"
        )


if __name__ == "__main__":
    main()
