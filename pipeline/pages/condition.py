"""A valve's condition record, as its page draws it. Times are in milliseconds."""

from collections.abc import Sequence
from datetime import datetime

from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.condition.record import ConditionRow
from pipeline.pages.evidence import Plain

DRAWN = ("value", "low", "high", "odd_witness", "opening", "predicted_opening")


def condition_of(rows: Sequence[ConditionRow], repairs: Sequence[datetime]) -> Plain:
    """`rows` are one valve's, and each quantity's are in order of time."""
    courses = (
        {
            "quantity": name,
            "unit": quantity.unit,
            "signed": quantity.signed,
            "time": [1000 * row.time.timestamp() for row in own],
            **{
                column: [getattr(row, column) for row in own]
                for column in DRAWN
            },
            "last": own[-1],
        }
        for name, quantity in QUANTITIES.items()
        if (own := [row for row in rows if row.quantity == name])
    )
    return {"courses": list(courses), "repairs": repairs}
