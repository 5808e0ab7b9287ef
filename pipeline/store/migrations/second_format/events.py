"""Gives an event, as fields, the size of the fault that only its words had held."""

import re

from pipeline.store.migrations.plain import Plain

WORDS = {  # by the quantity that they size
    "capacity": r"(passes|flow reads) [\d.]+% (more|less|high|low)",
    "offset": r"(sits|position reads) [\d.]+% of travel",
    "friction": r"(sticks for|loses|strays|has not moved)\D+[\d.]+% of travel",
    "leak": r"passes [\d.]+% of its usual flow while shut",
}


def sized(size: str) -> Plain:
    """
    >>> sized("sits 4.5% of travel below its commanded position")
    {'quantity': 'offset', 'value': -4.5}
    """
    quantity = next((name for name, words in WORDS.items() if re.match(words, size)), None)
    if not (quantity and (percent := re.search(r"([\d.]+)%", size))):
        return {"quantity": None, "value": None}
    sign = -1 if re.search(r"\b(less|low|below)\b", size) else 1
    return {"quantity": quantity, "value": sign * float(percent[1])}
