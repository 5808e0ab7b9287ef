"""Reads an event as an engineer would, and lists what in it contradicts the rest."""

import re

MORE, LESS = r"\b(more|extra|high|above)\b", r"\b(less|low|below)\b"
SIDES = {"leak": 1, "erosion": 1, "clogging": -1}
CATEGORIES = ("maintenance-required", "out-of-specification", "failure")
LIMITS = [  # as documented, by the words of the size
    (r"than at baseline|usual flow", 15),
    (r"flow reads|pressure reads", 10),
    (r"^sits|position reads", 5),
    (r"^sticks for \d|^loses|^strays", 3),
]


def percent(text):
    found = re.search(r"([\d.]+)%", text)
    return found and float(found[1])


def side(text):
    return 1 if re.search(MORE, text) else -1 if re.search(LESS, text) else 0


def contradictions(event):
    first, size, stated = (*event.causes, None)[0], event.size, percent(event.size)
    if re.search(r"\b(nan|inf)\b", size + event.message + event.outlook):
        yield "not a number"
    if first == "supply":
        yield "a failure of the valve is put down to the plant"
    if bool(first) != bool(event.confidence) or bool(first) != bool(size):
        yield "a cause comes with a confidence and a size, or none of them does"
    if event.measured is None or event.expected is None:
        yield "no values"
        return
    residual = event.measured - event.expected
    if "swings" not in event.message and side(event.message) * residual < 0:
        yield "the message is on the wrong side"
    if SIDES.get(first, 0) * residual < 0:
        yield "the cause is on the wrong side"
    if side(size) and "pressure" not in size and side(size) * residual <= 0:
        yield "the size is on the wrong side"

    shown = None
    if re.search(r"than at baseline|flow reads", size):
        shown = 100 * abs(residual) / event.expected
    elif re.search(r"^sits|position reads|^stops", size):
        shown = abs(residual)
    if shown is not None and abs(stated - shown) > 0.25 * shown + 1.5:
        yield "the size is not that of the values"
    if "has stayed" in event.message:
        ratio = 100 * abs(residual) / event.expected
        if abs(percent(event.message) - ratio) > 1:
            yield "the message is not that of the values"

    limit = next((limit for words, limit in LIMITS if re.search(words, size)), None)
    if first == "stuck":
        allowed = {"failure"}
    elif limit:  # the size is rounded
        allowed = {
            CATEGORIES[(s >= limit) + (s >= 3 * limit)] for s in (0.94 * stated, stated * 1.06)
        }
    else:
        allowed = set(CATEGORIES[:2])
    if event.category not in allowed:
        yield "the category is not that of the size"
    if event.outlook.startswith("Already") and event.category == CATEGORIES[0]:
        yield "the outlook is not that of the category"
    if event.limit_at and event.category != CATEGORIES[0]:
        yield "a date for a limit that has been passed"
