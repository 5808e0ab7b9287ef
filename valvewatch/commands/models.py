from dataclasses import asdict
from typing import TYPE_CHECKING

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows, relation_names

if TYPE_CHECKING:
    from pipeline.jobs.catalogue.witnesses import ViewInfo

VERSION = click.IntRange(1, 10**9)
WEAKLY_WATCHED = (
    "A weakly watched valve could hide a fault past its limit. `inspect` says which tags to add."
)
AFTER_A_STEP = "If a step was a fault, name the time since then in `fit --exclude`, in a new store."


@click.group("models")
def command() -> None:
    """Show and adjust the fitted models."""


@command.command("list")
@click.option("--all", "all_versions", is_flag=True, help="Every version, and the reason for it.")
@options.store
@options.output_format
def list_(all_versions: bool, store: str, output_format: str) -> None:
    """List each valve's model in use, and whether the process or the valve has moved."""
    valves = valvewatch.list_models(store, all_versions=all_versions)
    if all_versions and output_format == "table":
        print_rows(map(_version_row, valves), output_format)
    else:
        _print_valves(valves, output_format)


@command.command("rollback")
@click.argument("valve")
@click.option(
    "--to", "--version", "version", type=VERSION, help="By default, the one that was in use before."
)
@options.store
@options.output_format
def rollback(valve: str, version: int | None, store: str, output_format: str) -> None:
    """Put another version of a valve's model in use. Its baseline stays."""
    _print_valves([valvewatch.rollback(valve, store, version)], output_format)


@command.command("set")
@click.argument("valves", nargs=-1)
@click.option("--false-alarms", required=True, help="Rate, as N/hour|day|week|month|year.")
@options.store
@options.output_format
def set_(valves: tuple[str, ...], false_alarms: str, store: str, output_format: str) -> None:
    """Change the false-alarm rate of VALVES, or of all, without refitting."""
    _print_valves(valvewatch.set_false_alarms(false_alarms, valves, store), output_format)


@command.command("show")
@click.argument("valve", required=False)
@click.option("--version", type=VERSION, help="Another than the one in use.")
@options.store
@options.output_format
def show(valve: str | None, version: int | None, store: str, output_format: str) -> None:
    """Show how a valve's models were chosen, and their bounds; by default, of every valve."""
    if version and not valve:
        raise click.UsageError("--version needs a VALVE")
    found = (
        [valvewatch.show_model(valve, store, version)] if valve else valvewatch.list_models(store)
    )
    if output_format != "table":
        print_rows(map(asdict, found), output_format)
        return
    for info in found:
        _show(info)


@command.command("predict")
@click.argument("valve")
@click.argument("values", nargs=-1, metavar="NAME=VALUE...")
@options.store
@options.output_format
def predict(valve: str, values: tuple[str, ...], store: str, output_format: str) -> None:
    """Say what a healthy valve would measure, as in `predict FV-101 position=60`."""
    found = valvewatch.predict(valve, _named(values), store)
    if output_format != "table":
        print_rows(map(asdict, found), output_format)
        return
    print_rows(map(_prediction_row, found), "table")
    for one in found:
        for reason in one.outside:
            click.echo(f"Outside what was learned, for {one.signal}: {reason}.")
    for name in dict.fromkeys(name for one in found for name in one.unused):
        click.echo(f"The model makes no use of {name} here.")


@command.command("capacity")
@click.argument("valve")
@options.store
@options.output_format
def capacity(valve: str, store: str, output_format: str) -> None:
    """Say how much more flow a valve could pass at today's conditions."""
    if not (found := valvewatch.spare_capacity(valve, store)):
        click.echo("It needs a throttling valve whose flow a monitor has lately judged.", err=True)
    elif output_format == "table":
        click.echo(f"{found.text}.")
    else:
        print_rows([asdict(found)], output_format)


def _named(words: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, _, value = word.rpartition("=")
        if not name or name in values:
            raise click.UsageError(f"give each input once, as in position=60, not {word!r}")
        values[name] = value
    return values


def _prediction_row(one: "valvewatch.Prediction") -> dict[str, object]:
    inputs = [f"{n}={v:.4g}" + " (usual)" * (n in one.assumed) for n, v in one.inputs.items()]
    shown = ("signal", "expected", "low", "high", "unit")
    return {name: getattr(one, name) for name in shown} | {"at": inputs}


def _print_valves(valves: list["valvewatch.ValveInfo"], output_format: str) -> None:
    columns = ["valve", "status", "version", "baseline", "models", "end", "false_alarms"]
    columns += ["stiction", "findings", "advice", "note"]
    rows = ({**asdict(valve), "models": relation_names(valve)} for valve in valves)
    print_rows(rows, output_format, columns)
    if output_format == "table":
        print_sharpness(valves)


def print_sharpness(valves: list["valvewatch.ValveInfo"]) -> None:
    """Say how small a fault each model would notice, and what it took for healthy."""
    rows = [
        {
            "valve": valve.valve,
            "watched": "weakly" if valve.weakly_watched else "well",
            "would notice": valve.notices.removeprefix("would notice "),
        }
        for valve in valves
        if valve.notices
    ]
    steps = [{"valve": one.valve, "step in its history": one.step} for one in valves if one.step]
    if rows:
        click.echo()
        print_rows(rows, "table")
    if any(valve.weakly_watched for valve in valves):
        click.echo(f"\n{WEAKLY_WATCHED}")
    if steps:
        click.echo()
        print_rows(steps, "table")
        click.echo(f"\n{AFTER_A_STEP}")


def _version_row(info: "valvewatch.ValveInfo") -> dict[str, object]:
    marks = {"in use": info.in_use, "baseline": info.version and info.version == info.baseline}
    return {
        "valve": info.valve,
        "version": info.version,
        "": [mark for mark, holds in marks.items() if holds],
        **{name: getattr(info, name) for name in ("created", "start", "end")},
        "reason": info.reason or info.note,
    }


def _view_row(view: "ViewInfo") -> dict[str, object]:
    pairs = zip(view.tags, view.delays, strict=True)
    tags = [tag + f" ({delay} h before)" * (delay > 0) for tag, delay in pairs]
    return {"from": tags, "family": view.family, "cross-validated error": f"{view.error:.1f}%"}


def _show(info: "valvewatch.ValveInfo") -> None:
    facts = {
        name: value for name, value in vars(info).items() if value and not isinstance(value, tuple)
    }
    facts |= {name: "yes" for name, value in facts.items() if value is True}
    if info.notices:
        facts["would notice"] = facts.pop("notices").removeprefix("would notice ")
    print_rows(({"": name.replace("_", " "), " ": value} for name, value in facts.items()), "table")
    for relation in info.relations:
        inputs = f"from {', '.join(relation.inputs)}" if relation.inputs else ""
        inputs += f", as a {relation.fluid}" if relation.fluid else ""
        pruned = f" (not {', '.join(relation.pruned)})" if relation.pruned else ""
        unit = f", in {relation.unit}" if relation.unit else ""
        click.echo(f"\n{relation.signal} {inputs or 'against ' + relation.against}{pruned}{unit}\n")
        if not relation.errors:
            click.echo("It seldom applied in the history, so it rests on physics alone.")
        chosen = {relation.family: f"chosen; {relation.final_error:.4g} on the final block"}
        errors = relation.errors.items()
        print_rows(
            ({"family": f, "cross-validated error": e, "": chosen.get(f)} for f, e in errors),
            "table",
        )
        if relation.errors:
            click.echo(f"\nResiduals: centre {relation.centre:.3g}, width {relation.width:.3g}")
        click.echo()
        print_rows(({"statistic": s, "bound": b} for s, b in relation.bounds.items()), "table")
    if info.views:
        click.echo("\nPredictions from witnesses, the best first\n")
        print_rows(map(_view_row, info.views), "table")
    if info.trials:
        click.echo("\nNew ranges, on held-out data\n")
        trials = (
            {"signal": trial.signal, "from": trial.low, "to": trial.high, "model": side}
            | {name.replace("_", " "): value for name, value in vars(getattr(trial, side)).items()}
            for trial in info.trials
            for side in ("champion", "challenger")
        )
        print_rows(trials, "table")
    if info.left_out:
        click.echo("\nLeft out\n")
        shown = ("start", "end", "reason")
        print_rows(({name: vars(one)[name] for name in shown} for one in info.left_out), "table")
    click.echo()
