"""What the engine decided, as a table with a row for each relation of each sample."""

import numpy as np
import pyarrow as pa

from pipeline import status
from pipeline.engine.engine import Engine, Step

TIME = pa.timestamp("us", "UTC")
NAME = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {
        "time": TIME,
        "valve": NAME,
        "signal": NAME,
        **dict.fromkeys(("measured", "expected", "low", "high", "score"), pa.float64()),
        "status": NAME,
    }
)


class Scores:
    def __init__(self, engine: Engine) -> None:
        self._first_relation = engine.first_relation
        self._names = engine.relation_names()
        # Each tag has a row at every sample. A second relation of it has one only while it speaks.
        self._always = ~engine.second_relations()

    def table(self, step: Step) -> pa.Table:
        counts = np.diff(self._first_relation)[step.samples.valve]
        sample = np.repeat(np.arange(len(counts)), counts)
        valve = step.samples.valve[sample]
        within = np.arange(len(sample)) - step.predictions.first[sample]
        relation = self._first_relation[valve] + within
        shown = self._always[relation] | step.predictions.rows["speaks"]
        sample = sample[shown]
        numbers = [step.predictions.rows["measured"][shown]]
        numbers += [step.verdicts[name][shown] for name in ("expected", "low", "high", "score")]
        return pa.table(
            [
                pa.array(step.samples.time[sample], TIME),
                *self._names.take(relation[shown]).columns,
                *(pa.array(column, mask=~np.isfinite(column)) for column in numbers),
                pa.DictionaryArray.from_arrays(step.status[sample].astype(np.int32), status.NAMES),
            ],
            schema=SCHEMA,
        )
