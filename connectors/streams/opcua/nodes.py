"""Finds the server's node for each tag."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TypeVar

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.uaerrors import UaError

log = logging.getLogger(__name__)

Item = TypeVar("Item")
MAX_BROWSED = 200_000


def in_requests(items: Sequence[Item], size: int = 500) -> Iterator[Sequence[Item]]:
    """Servers limit how many nodes one request may name."""
    return (items[start : start + size] for start in range(0, len(items), size))


async def find_nodes(client: Client, tags: Collection[str]) -> dict[str, ua.NodeId]:
    """A tag is a node id, a string identifier, or the end of a browse path joined by dots."""
    namespaces = await client.get_namespace_array()
    guesses = [(tag, node) for tag in tags for node in _node_ids(tag, namespaces)]
    matches: dict[str, set[ua.NodeId]] = defaultdict(set)
    for some in in_requests(guesses):
        classes = await client.uaclient.read_attributes(
            [node for _, node in some], AttributeIds.NodeClass
        )
        for (tag, node), found in zip(some, classes, strict=True):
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
    while level and len(seen) < MAX_BROWSED:
        parents, level = level, []
        for some in in_requests(parents, 50):
            results = await client.browse_nodes([client.get_node(node) for node, _ in some])
            for (_, parent), (_, result) in zip(some, results, strict=True):
                for child in filter(_is_child, result.References or ()):
                    node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
                    path = (*parent, child.BrowseName.Name or "")
                    if child.NodeClass == ua.NodeClass.Variable:
                        for tag in tags & {".".join(path[start:]) for start in range(len(path))}:
                            matches[tag].add(node)
                    if node not in seen:
                        seen.add(node)
                        level.append((node, path))
    return matches


def _is_child(reference: ua.ReferenceDescription) -> bool:
    return reference.IsForward and reference.NodeClass in (
        ua.NodeClass.Object,
        ua.NodeClass.Variable,
    )
