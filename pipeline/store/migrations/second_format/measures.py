"""Says what a model's condition record holds, from what its history showed to the old method."""

import math
from collections.abc import Iterator

from pipeline.store.migrations.plain import Plain
from pipeline.store.migrations.second_format.bounds import SECOND, slowest_bound

ABSENT = -(2**20)
FULL_HISTORY = 14 * 86_400 * SECOND
QUANTITIES = ("capacity", "offset", "friction", "leak", "stroke-time")
MEAN_OF = {"flow": "capacity", "position": "offset", "seat": "leak"}  # each kind's residual
SYMPTOMS = {"offset": 0, "capacity": 1, "friction": 5}  # places among the old healthy symptoms
WANDERS = 3.0  # in a bound of the record
# The old bound on a flow with no pressures: in its own wanders, and the least, as a share.
LASTING_WANDERS, LEAST_LASTING = 2.5, 0.08
MOST_LASTING = 0.9


def measures_of(model: Plain) -> list[Plain]:
    """`model` has today's tags, and its old watches and symptoms."""
    places: dict[str, int] = {}
    for place, watch in enumerate(model["watches"]):
        for quantity in _shown_by(watch["relation"], model["layout"]):
            places.setdefault(quantity, place)
    return [_measure(model, name, places[name]) for name in QUANTITIES if name in places]


def is_indirect(relation: Plain) -> bool:
    """Say whether it is a flow with no pressures, which its header moves too."""
    return bool(relation["kind"] == "flow" and relation["trend"]["head"]["inlet"] == ABSENT)


def per_unit(relation: Plain, tags: list[Plain]) -> float:
    """Give the percent of its quantity in one unit of a flow's, position's or seat's residual."""
    tag = tags[relation["target"]]
    if relation["kind"] == "position":
        command = tags[relation["trend"]["driver"]]
        low, high = command["stroke"] or command["travel"]
        return float(100 / (high - low) / (abs(relation["trend"]["slope"]) or math.inf))
    wide_open = abs(tag["most"]) / 2 if relation["kind"] == "seat" else 0.0
    return float(100 / (max(abs(tag["typical"]), wide_open) or 1.0))


def _shown_by(relation: Plain, layout: Plain) -> Iterator[str]:
    kind, roles = relation["kind"], {tag["role"] for tag in layout["tags"]}
    if kind in MEAN_OF:
        yield MEAN_OF[kind]
    throttles = "command" in roles and not layout["action"]["on_off"]
    own_stem = "position" not in roles and not layout["outer"]
    if kind == "position" or (kind == "flow" and throttles) or (relation["control"] and own_stem):
        yield "friction"
    if kind == "on-off":
        yield "stroke-time"


def _measure(model: Plain, quantity: str, place: int) -> Plain:
    relation, bounds = (model["watches"][place][part] for part in ("relation", "bounds"))
    scatters = model["healthy_symptoms"]["scatters"]
    scatter = scatters[SYMPTOMS[quantity]] if quantity in SYMPTOMS else None
    mean, slow = (scatter["mean"], math.sqrt(scatter["slow"])) if scatter else (0.0, 0.0)
    healthy = 0.0
    if quantity == "stroke-time":
        healthy = relation["stroke_time"] / SECOND
        wander = healthy / 2
    elif quantity == "friction":  # a stem lags by half of what it loses at a reversal
        healthy = 2 * max(mean, 0.0)
        wander = max(healthy / 2, 2 * slow)
    elif is_indirect(relation):
        wander = _own_wander(bounds)
    else:
        bound = slowest_bound(bounds)
        # The residual's whole width is the most that its slow part can have been.
        strays = bounds["width"] if bound is None else bound / WANDERS
        wander = max(strays * per_unit(relation, model["layout"]["tags"]), slow)
    return {
        "quantity": quantity,
        "relation": place,
        "wander": wander,
        "healthy": healthy,
        "worn": 0.0,
    }


def _own_wander(bounds: Plain) -> float:
    """Give a wander on the record's log scale, whose bound is no tighter than the old one."""
    unseen = 1 + max(math.log10(FULL_HISTORY / max(bounds["span"], 1)), 0.0) / 2
    lasting = min(LASTING_WANDERS * bounds["own_wander"] * unseen, MOST_LASTING)
    least = LEAST_LASTING * unseen if bounds["span"] < FULL_HISTORY / 2 else 0.0
    return -100 * min(math.log1p(-lasting) / LASTING_WANDERS, math.log1p(-least) / WANDERS)
