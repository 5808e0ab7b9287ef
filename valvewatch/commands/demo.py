import click

import valvewatch
from valvewatch.output import print_scorecard


@click.command("demo")
def command() -> None:
    """Simulate, fit, replay and report on a small fleet."""
    card = valvewatch.demo()
    click.echo()
    print_scorecard(card)
    click.echo("\nOpen valvewatch-demo/report.html to see the evidence.")
