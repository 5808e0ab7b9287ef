"""Finds the server's node for each tag."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Answer = TypeVar("Answer")
MAX_BROWSED = 200_000
_TOO_MUCH = (
    StatusCodes.BadTooManyOperations,
    StatusCodes.BadRequestTooLarge,
    StatusCodes.BadResponseTooLarge,
    StatusCodes.BadEncodingLimitsExceeded,
)


async def in_requests(
    request: Callable[[list[Item]], Awaitable[Sequence[Answer]]], items: list[Item], size: int = 500
) -> list[Answer]:
    """Servers limit how many nodes one request may name, and not all of them say how many."""
    answers: list[Answer] = []
    while some := items[len(answers) : len(answers) + size]:
        try:
            answered = await request(some)
        except UaStatusCodeError as error:
            if error.code not in _TOO_MUCH or len(some) == 1:
                raise
            size = len(some) // 2
            continue
        if len(answered) != len(some):
            raise UaError(f"the server answered for {len(answered)} of {len(some)} nodes")
        answers += answered
    return answers


async def find_nodes(client: Client, tags: Collection[str]) -> dict[str, ua.NodeId]:
    """A tag is a node id, a string identifier, or the end of a browse path joined by dots."""
    namespaces = await client.get_namespace_array()
    guesses = [(tag, node) for tag in tags for node in _node_ids(tag, namespaces)]
    matches: dict[str, set[ua.NodeId]] = defaultdict(set)
    classes = await in_requests(
        lambda some: client.uaclient.read_attributes(some, AttributeIds.NodeClass),
        [node for _, node in guesses],
    )
    for (tag, node), found in zip(guesses, classes, strict=True):
        if found.Value and found.Value.Value == ua.NodeClass.Variable:
            matches[tag].add(node)
    if missing := set(tags) - matches.keys():
        matches |= await _browse(client, missing)
    for tag, nodes in matches.items():
        if len(nodes) > 1:
            log.warning("%r fits %d nodes; name it by its node id", tag, len(nodes))
    return {tag: nodes.pop() for tag, nodes in matches.items() if len(nodes) == 1}


def _node_ids(tag: str, namespaces: list[str]) -> list[ua.NodeId]:
    if tag.startswith("nsu="):
        uri, _, identifier = tag[4:].partition(";")
        if uri not in namespaces:
            return []
        tag = f"ns={namespaces.index(uri)};{identifier}"
    if tag.startswith(("ns=", "i=", "s=")):
        try:
            return [ua.NodeId.from_string(tag)]
        except UaError:
            return []
    return [ua.NodeId(ua.String(tag), ua.Int16(index)) for index in range(1, len(namespaces))]


async def _browse(client: Client, tags: set[str]) -> dict[str, set[ua.NodeId]]:
    matches: dict[str, set[ua.NodeId]] = defaultdict(set)
    level: list[tuple[ua.NodeId, tuple[str, ...]]] = [(client.nodes.objects.nodeid, ())]
    seen = {client.nodes.server.nodeid}
    while level:
        parents, level = level, []
        results = await in_requests(partial(_references, client), [n for n, _ in parents], 50)
        for (own, parent), result in zip(parents, results, strict=True):
            if result.StatusCode.is_bad():  # as when the others took every continuation point
                [result] = await _references(client, [own])
            if result.StatusCode.is_bad():
                where = ".".join(parent) or "Objects"
                log.warning("Tags under %r cannot be found: %s", where, result.StatusCode.name)
            for child in filter(_is_child, result.References or ()):
                node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
                path = (*parent, child.BrowseName.Name or "")
                if child.NodeClass == ua.NodeClass.Variable:
                    for tag in tags & {".".join(path[start:]) for start in range(len(path))}:
                        matches[tag].add(node)
                if node not in seen and len(seen) < MAX_BROWSED:
                    seen.add(node)
                    level.append((node, path))
    return matches


async def _references(client: Client, nodes: list[ua.NodeId]) -> list[ua.BrowseResult]:
    """Browse to the end. Unlike `browse_nodes`, keep the status with which that ended."""
    request = ua.BrowseParameters()
    for node in nodes:
        request.NodesToBrowse.append(wanted := ua.BrowseDescription(node))
        wanted.ResultMask = ua.UInt32(ua.BrowseResultMask.All)
    results = await client.uaclient.browse(request)
    for result in results:
        while result.ContinuationPoint:
            more: Any = ua.BrowseNextParameters(ContinuationPoints=[result.ContinuationPoint])
            more.ReleaseContinuationPoints = False
            [rest] = await client.uaclient.browse_next(more)
            result.References = [*(result.References or ()), *(rest.References or ())]
            result.StatusCode, result.ContinuationPoint = rest.StatusCode, rest.ContinuationPoint
    return results


def _is_child(reference: ua.ReferenceDescription) -> bool:
    return reference.IsForward and reference.NodeClass in (
        ua.NodeClass.Object,
        ua.NodeClass.Variable,
    )
