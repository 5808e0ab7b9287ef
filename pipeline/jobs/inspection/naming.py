"""Proposes valves and roles from the names that control systems usually give their tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.jobs.inspection.grouping import groups_of
from pipeline.method.signals.routing import Column
from pipeline.roles import (
    GIVEN_ROLES,
    REPEATABLE,
    ROLES,
    SOLE_VALVE,
    TagUse,
    implied_uses,
    role_named,
)

# A controller's parameters, best first where it has several for one role.
_PARAMETERS = {
    "command": "op out output co cout lmn cveu cv cmd",
    "position": "pos zt fb fbk feedback readback rb",
    "opened": "zso zsh lso ols open_fb opn_fb open_ls is_open",
    "closed": "zsc zsl lsc cls close_fb closed_fb cls_fb close_ls is_closed",
    "pv": "pv meas measurement",
    "setpoint": "sp sv spt setp sp_wrk wsp",
    "mode": "mode mode_blk md",
}
_ROLE_OF = {word: role for role, words in _PARAMETERS.items() for word in words.split()}
_ROLE_OF |= {role: role for role in GIVEN_ROLES} | {"mv": "mv"}
_RANK = {word: rank for rank, word in enumerate(dict.fromkeys([*ROLES, *_ROLE_OF]))}
_APART = r"[\s./\\:_-]"
_PARAMETER = re.compile(
    rf"(?i)(?:^|{_APART}+|(?<=\d\d))({'|'.join(_ROLE_OF)})"
    rf"(?:{_APART}(?:(?:[fa]_)?cv|value|actual))*$"
)
_BLOCK = re.compile(rf"(?i)(?<=\w)[./](?:pid[a\d]?|daca|a[io]\d?)$|{_APART}value$")
_INPUT_BLOCK = re.compile(r"(?i)[./]ai\d?$")
# ISA 5.1: the first letter is what is measured, the others what the device does.
_INSTRUMENT = re.compile(r"(?i)(.*?)(?<![a-z])([a-z]{2,5})[\s_-]?(\d{2,}[_-]?[a-z]?)")
_LONGEST_NAME = 300


@dataclass
class ProposedTags:
    uses: list[TagUse] = field(default_factory=list)
    doubts: dict[TagUse, str] = field(default_factory=dict)  # what the user should confirm
    unassigned: list[str] = field(default_factory=list)


class _Name(NamedTuple):
    """`Air In 1 FIC302/PID1/OUT.CV` in its parts."""

    words: str  # a description, or else a place
    device: str
    parameter: str


@dataclass
class _Device:
    """A controller, transmitter or valve, with its tags by parameter."""

    name: str
    tags: dict[str, str] = field(default_factory=dict)
    descriptions: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        found = _INSTRUMENT.fullmatch(self.name)
        self.letters = found[2].upper() if found else ""
        self.number = re.sub(r"[\W_]", "", f"{found[1]}x{found[3]}").upper() if found else ""

    @property
    def title(self) -> str:
        """With its description, if all its tags have the same."""
        words = self.descriptions if len(self.descriptions) == 1 else ()
        return " ".join([*words, self.name]).strip()

    @property
    def is_loop(self) -> bool:
        roles = {_ROLE_OF.get(parameter) for parameter in self.tags}
        return bool(roles - {None, "pv", "mode"}) or (
            self.letters.endswith("C") and not self.switch
        )

    @property
    def switch(self) -> str | None:
        """The role of a limit switch, or its lamp: ZSO, XZSC, ZLH, GSL."""
        found = re.fullmatch(r"[A-Z]?[ZG][SL]([OHCL])", self.letters)
        return found and ("opened" if found[1] in "OH" else "closed")

    @property
    def is_valve(self) -> bool:
        return bool(re.fullmatch(r"[A-Z]D?C?[VY]", self.letters))

    @property
    def is_transmitter(self) -> bool:
        return bool(re.fullmatch(r"[A-Z]D?(?:T|I|IT|E)", self.letters))

    @property
    def is_position(self) -> bool:
        return bool(re.fullmatch(r"[A-Z]?Z(?:T|I|IT|E)", self.letters))


def propose(columns: Iterable[Column]) -> ProposedTags:
    """Give each column a valve and a role, as far as its name allows."""
    columns = list(columns)
    proposal = ProposedTags()
    by_valve: dict[str, list[str]] = defaultdict(list)
    names = {}
    for valve, name in columns:
        if valve is not None or not _split(name)[0]:
            by_valve[valve or SOLE_VALVE].append(name)
        else:
            names[name] = _parsed(name)
    loops = _loops(_devices(names))
    short = Counter(_last_part(loop.title).casefold() for loop, _ in loops)
    paths = {}
    for loop, others in loops:
        name = _last_part(loop.name) if not any(loop.descriptions) else loop.title
        name = name if short[name.casefold()] < 2 else loop.title
        paths[name] = loop.title
        _add_loop(proposal, name, loop, others)

    used = {use.tag for use in proposal.uses}.union(by_valve.get(SOLE_VALVE, ()))
    rest = [name for valve, name in columns if valve is None and name not in used]
    if not proposal.uses and rest:  # as in `fit`, such a file is one valve
        by_valve[SOLE_VALVE] += rest
    else:
        proposal.unassigned = rest
    for valve, own in by_valve.items():
        _add_columns(proposal, valve, own)
    groups = groups_of({use.valve: paths.get(use.valve, use.valve) for use in proposal.uses})
    grouped = {use: replace(use, group=groups.get(use.valve)) for use in proposal.uses}
    doubts = {grouped[use]: doubt for use, doubt in proposal.doubts.items()}
    return ProposedTags(list(grouped.values()), doubts, proposal.unassigned)


def _split(name: str) -> tuple[str, str]:
    """Split `FIC101/PID1/OUT.CV` into `FIC101` and `out`."""
    if role := role_named(name):
        return "", role
    if len(name) > _LONGEST_NAME:
        return name, ""
    found = _PARAMETER.search(name := re.sub(r"(?i)\.f_cv$", "", name))
    owner, parameter = (name[: found.start()], found[1].lower()) if found else (name, "")
    if parameter in REPEATABLE:
        return name, ""
    device = _BLOCK.sub("", owner)
    if parameter in ("out", "output", "cv") and (
        _INPUT_BLOCK.search(owner) or _Device(device).is_transmitter
    ):
        parameter = "pv"  # what a transmitter puts out is its measurement
    return device, parameter


def _parsed(name: str) -> _Name:
    """Also set apart any words that stand before or after an instrument's tag."""
    words = [word.strip("(),;") for word in name.split()] if len(name) <= _LONGEST_NAME else []
    for place, word in enumerate(words):
        device, parameter = _split(word)
        others = " ".join(words[:place] + words[place + 1 :]).strip(" -:")
        whole = parameter or place == len(words) - 1
        if whole and _is_tag(device) and re.search(r"[^\W\d]{2}", others):
            return _Name(others, device, parameter)
    return _Name("", *_split(name))


def _is_tag(word: str) -> bool:
    return bool(_INSTRUMENT.fullmatch(word)) and _last_part(word) == word


def _devices(names: dict[str, _Name]) -> list[_Device]:
    """Words are a place, as in `Unit 1 FIC101.OP`, where they tell loops of one number apart."""
    numbered = defaultdict(list)
    for one in names.values():
        numbered[_Device(one.device).number].append(one)
    placed = {number for number, alike in numbered.items() if _are_places(alike)}
    devices: dict[str, _Device] = {}
    for tag, (words, name, parameter) in names.items():
        if _Device(name).number in placed:
            words, name = "", f"{words} {name}".strip()
        device = devices.setdefault(name.casefold(), _Device(name))
        device.tags.setdefault(parameter, tag)
        device.descriptions.add(words)
    return list(devices.values())


def _are_places(names: list[_Name]) -> bool:
    """They are if one command comes under two, or if they join devices to several controllers."""
    described = {(one.words, one.device) for one in names}
    controllers = {one.device for one in names if _Device(one.device).letters.endswith("C")}
    shared = len({words for words, _ in described}) < len(described)
    commands = [one for one in set(names) if _ROLE_OF.get(one.parameter) == "command"]
    twice = len({one[1:] for one in commands}) < len(commands)
    return twice or (shared and len(controllers) > 1)


def _last_part(path: str) -> str:
    return re.split(r"[\\/\]]", path)[-1] or path


def _loops(devices: list[_Device]) -> list[tuple[_Device, list[_Device]]]:
    """Give each controller the devices of its number. Lacking one, a valve leads them."""
    numbered: dict[str, list[_Device]] = defaultdict(list)
    for device in devices:
        numbered[device.number or device.name].append(device)
    loops = []
    for group in numbered.values():
        leaders = (
            [device for device in group if device.is_loop and not device.is_valve]
            or [device for device in group if device.is_valve]
            or [device for device in group if device.is_position][:1]
        )
        for leader in leaders:
            # With FIC-101 and LIC-101 both there, ZT-101 could belong to either.
            own = [d for d in group if len(leaders) == 1 or d.letters[:1] == leader.letters[:1]]
            loops.append((leader, [d for d in own if d not in leaders or not d.is_loop]))
    return loops


def _add_loop(proposal: ProposedTags, valve: str, loop: _Device, others: list[_Device]) -> None:
    roles = _parameters(loop.tags) if loop.is_loop else {}
    if loop.is_loop and loop.is_valve and "" in loop.tags:
        roles.setdefault("command", (loop.tags[""], "a valve's own tag may be its position"))
    for device in sorted(others, key=lambda device: not device.is_position):
        tag = device.tags.get("") or device.tags.get("pv")
        if device.is_valve and device.is_loop:
            roles = _parameters(device.tags) | roles
        elif tag and (found := _instrument_role(device, loop, roles)):
            alike = device.descriptions & loop.descriptions
            doubt = found[1] or ("" if alike else "its description is not the loop's")
            roles.setdefault(found[0], (tag, doubt))
    # A flow relation reveals more faults than a pv relation does.
    if re.fullmatch("F[^FQ]*C", loop.letters) and "pv" in roles:
        roles.setdefault("flow", roles["pv"])
    driven = "command" in roles or ("position" in roles and len(roles) > 1)
    converted = any(f"{loop.name}.{role}" in loop.tags.values() for role in GIVEN_ROLES)
    if driven or converted:
        _add(proposal, valve, roles)


def _parameters(tags: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Return the tag for each role, with any doubt about it."""
    roles: dict[str, tuple[str, str]] = {}
    for parameter in sorted(tags.keys() & _ROLE_OF, key=_RANK.__getitem__):
        roles.setdefault(_ROLE_OF[parameter], (tags[parameter], ""))
    if "mv" in roles:
        role, other = ("position", "command") if "command" in roles else ("command", "position")
        roles.setdefault(role, (roles["mv"][0], f"in some plants MV is the {other}"))
        del roles["mv"]
    return roles


def _instrument_role(
    device: _Device, loop: _Device, roles: dict[str, tuple[str, str]]
) -> tuple[str, str] | None:
    if device.is_position:
        return "position", ""
    if device.switch:
        return device.switch, "high is taken to be open" if device.letters[-1] in "HL" else ""
    if device.is_valve:
        if "command" not in roles:
            return "command", "a valve's own tag may be its position"
        return None if "Y" in device.letters else ("position", "it may only repeat the command")
    if not device.is_transmitter:
        return None
    own = device.letters[0] == loop.letters[0]
    if device.letters[0] == "F":
        return "flow", "" if own or loop.is_position else "is this the flow through the valve?"
    if own:
        return "pv", ""
    return {
        "T": ("temperature", "is this the fluid in the valve?"),
        "P": ("context", "make it inlet_pressure or outlet_pressure if it is one"),
    }.get(device.letters[0])


def _add_columns(proposal: ProposedTags, valve: str, names: list[str]) -> None:
    """Add a valve's own columns: those named after a role or parameter, and signals."""
    bare = {
        parameter: name for name in names[::-1] for owner, parameter in [_split(name)] if not owner
    }
    roles = _parameters(bare)
    _add(proposal, valve, roles)
    taken = {tag for tag, _ in roles.values()}
    rest = implied_uses((valve, name) for name in names if name not in taken)
    proposal.uses += [use for use in rest if use.role in REPEATABLE]


def _add(proposal: ProposedTags, valve: str, roles: dict[str, tuple[str, str]]) -> None:
    for role in sorted(roles, key=ROLES.index):
        tag, doubt = roles[role]
        proposal.uses.append(use := TagUse(valve, role, tag))
        if doubt:
            proposal.doubts[use] = doubt
