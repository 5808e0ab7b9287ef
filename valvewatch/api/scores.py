"""Writes the score of every sample to a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from connectors.outputs.table_file import table_file
from pipeline.engine.engine import Engine, Step
from pipeline.engine.scores import SCHEMA, Scores
from pipeline.errors import InputError
from valvewatch.api.inputs import Location, Paths


@contextmanager
def scores_file(
    path: Location, engine: Engine, read: Paths = ()
) -> Iterator[Callable[[Step], None]]:
    """Give a function that adds a step's scores to `path`, which must not be among those `read`."""
    for source in [read] if isinstance(read, str | Path) else read:
        if Path(path).resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"--scores {path} is among the files being read; write it elsewhere")
    scores = Scores(engine)
    with table_file(Path(path), SCHEMA) as write:
        yield lambda step: write(scores.table(step))
