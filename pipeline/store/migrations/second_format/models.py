"""Converts a model. It predicts as it did, and has no witnesses until it is fitted again."""

from pipeline.store.migrations.plain import Plain
from pipeline.store.migrations.second_format import bounds
from pipeline.store.migrations.second_format.measures import measures_of


def converted(model: Plain) -> Plain:
    layout = model["layout"] | {"tags": list(map(with_scale, model["layout"]["tags"]))}
    model = model | {"layout": layout}
    watches = [_watch(watch, layout["period"]) for watch in model["watches"]]
    model |= {"watches": watches, "measures": measures_of(model), "panel": None}
    del model["healthy_symptoms"]
    return model


def with_scale(tag: Plain) -> Plain:
    """The ends of an opening's scale used to be guessed each time that they were needed."""
    travel = 0.0, 100.0
    if tag["role"] in ("command", "position"):
        if tag["low"] is not None and tag["high"] is not None:
            travel = tag["low"], tag["high"]
        elif tag["typical"] <= 1 and 0 < tag["most"] <= 5:
            travel = 0.0, 1.0
    return tag | {"travel": travel, "scaled": True, "polled": False, "aliases": ()}


def _watch(watch: Plain, period: int) -> Plain:
    relation, tolerated = watch["relation"], watch["tolerated"]
    # A loop's is the swing of its command, which is measured as it was.
    swing = tolerated["swing"] * (1.0 if relation["control"] else bounds.DEVIATION)
    return watch | {
        "relation": relation | {"meter_floor": 0.0, "pipework": None},
        "bounds": bounds.converted(watch["bounds"], period),
        "tolerated": tolerated | {"swing": swing},
    }
