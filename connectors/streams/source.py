"""What every live source offers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import pyarrow as pa

from connectors.account import Account

OLD = "no newer than what was scored before"
_NO_LOSS = ("blank", "header or title", "logger's own record", "rest of a cell of several lines")


class Message(NamedTuple):
    """A broker's message, with all that `Source.decode` needs to read it again."""

    topic: str
    payload: bytes
    received: int | None
    """Microseconds since 1970 at arrival. None if the broker had kept it for an unknown time."""


@dataclass
class Batch:
    """What arrived since the last poll. Any part may be empty."""

    tables: list[pa.Table] = field(default_factory=list)
    """Readings tables, none of them empty. The readings of one tag keep their order of arrival."""
    rejects: Counter[str] = field(default_factory=Counter)
    """Lines or messages that gave no reading, by reason. The reasons are a small fixed set."""
    gaps: list[str] = field(default_factory=list)
    """A sentence for each known loss of readings. The source does not log these itself."""
    messages: list[Message] = field(default_factory=list)
    """The raw form of `tables` and `rejects`, from a source that waits for `acknowledge`."""
    partition: str | None = None
    """Where a source that is shared by a group has all this from."""
    position: int | None = None
    """The offset in `partition` from which to go on after this batch."""
    backfill: bool = False
    """Whether it has history, which may fill a gap that later readings have passed."""

    @staticmethod
    def join(parts: Sequence["Batch"]) -> "Batch":
        """Join the tables, rejects and gaps of several."""
        return Batch(
            [table for part in parts for table in part.tables],
            sum((part.rejects for part in parts), Counter()),
            [gap for part in parts for gap in part.gaps],
            backfill=any(part.backfill for part in parts),
        )


def rejects_of(account: Account) -> Counter[str]:
    """Count the lines of files that were set aside, but for those that never hold readings."""
    return Counter({why: n for why, n in account.set_aside.items() if why not in _NO_LOSS})


class Ledger(Protocol):
    """The caller of a source that a group shares. `poll` tells it which partitions are its own."""

    def knows(self, valve: str) -> bool:
        """Say whether a message's key names a valve."""

    def assign(self, partitions: Sequence[str], first: bool) -> Sequence[int | None]:
        """Give the position at which to resume each. `first`: the topic's first is among them."""

    def revoke(self) -> None:
        """Give up all partitions."""


class Source(ABC):
    """A read-only feed, to be used from one thread. It reconnects by itself.

    To lose nothing, a caller does this with each batch that has `messages`:

    1. commit them to an inbox, and call `acknowledge` before the next `poll`;
    2. score `tables`, and empty the inbox in the transaction that saves the resulting state;
    3. after a restart, score `decode(inbox)` before the first `poll`.

    A crash between the commit and `acknowledge` repeats readings, so the caller drops repeats.
    """

    name: str
    """The feed's address without secrets, for logs."""
    group: str | None = None
    """Names the feed if several monitors share it. Its partitions are `group#0` and so on."""
    sends_changes = False
    """Whether its protocol leaves out unchanged values, and says so when a tag fails."""

    @abstractmethod
    def poll(self, timeout: float) -> Batch | None:
        """Return what has arrived, waiting up to `timeout` seconds only if nothing has.

        The batch is empty after a timeout, and None once the feed has ended. A source holds a
        few megabytes at most, and then stops reading until it is polled.
        """

    @abstractmethod
    def close(self) -> None:
        """Stop reading. Closing twice is harmless."""

    @property
    def vouches(self) -> bool:
        """Whether the feed is known to work right now, so that no readings means no change."""
        return False

    def acknowledge(self) -> None:  # noqa: B027
        """Tell the broker that the `messages` of every batch so far are durable."""

    def follow(self, tags: Collection[str]) -> None:  # noqa: B027
        """Replace the tags that the source was opened with."""

    def rejoin(self) -> None:  # noqa: B027
        """Ask the group to deal its partitions anew."""

    def decode(self, messages: Sequence[Message]) -> Batch:
        """Give the readings and rejects that `poll` gave for these messages."""
        return Batch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
