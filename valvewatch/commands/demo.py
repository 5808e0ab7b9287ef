import click

import valvewatch
from valvewatch.output import print_scorecard


@click.command("demo")
def command() -> None:
    """Simulate, fit, monitor and report on a small plant."""
    card = valvewatch.demo()
    click.echo()
    print_scorecard(card)
    click.echo(
        "\nOpen valvewatch-demo/report.html to see the evidence. Then try:\n"
        "  valvewatch turnaround --by 2025-04-01 --store valvewatch-demo/store\n"
        "  valvewatch condition --store valvewatch-demo/store\n"
        "  valvewatch serve --store valvewatch-demo/store"
    )
