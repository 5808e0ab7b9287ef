"""What each column of a table holds, judged by its name and its first cells."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from connectors.errors import ReadError
from connectors.files import names
from connectors.files.cells import Cells, as_text, matching, tidy
from connectors.files.header import Header
from connectors.files.numbers import NUMBER
from connectors.files.quality import is_quality_word
from connectors.files.times import CLOCK, DATE, MOMENT, is_count
from connectors.words import word_code

SAMPLE = 40
_VERDICT = re.compile(r"(?i)(?:good|bad|uncertain).*|gut|schlecht|\{(?:ok|down|stale|fault)\b.*")
_APPROVAL = re.compile(r"(?i)good|gut|\{")
_GROUPED_DAY = re.compile(r"\d\d\D\d{3}[.,]\d+")  # a spreadsheet's 45,825.33 is no reading
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_HALF_OF_DAY = re.compile(r"(?i)[ap]\.?m\.?")


class Columns:
    """A table's columns, which are taken one by one as their meaning is found."""

    def __init__(
        self, header: Header, batch: Cells, whole_column: Callable[[int], Iterable[pa.Array]]
    ) -> None:
        self.header, self.batch, self._whole_column = header, batch, whole_column
        self.names = list(header.names)
        self.keys = [names.key(name) for name in header.names]
        self.free = dict.fromkeys(range(len(self.names)))
        self.kinds: dict[int, str] = {}  # of the columns that hold times
        self._samples: dict[int, list[str]] = {}

    def sample(self, index: int) -> list[str]:
        if index not in self._samples:
            cells = self.batch.column(index)
            cells = (cells if pa.types.is_floating(cells.type) else cells.drop_null())[:SAMPLE]
            texts = (tidy(cell) for cell in as_text(cells).to_pylist())
            self._samples[index] = [text[:100] for text in texts if text]
        return self._samples[index]

    def mostly(self, index: int, form: re.Pattern[str]) -> bool:
        sample = self.sample(index)[:9]
        return 2 * sum(bool(form.fullmatch(text.strip("'#"))) for text in sample) >= len(sample) > 0

    def is_text(self, index: int) -> bool:
        """Say whether a column holds names, as opposed to numbers, modes or states."""
        sample = self.sample(index)
        valued = sum(
            bool(NUMBER.match(t)) or (len(t) > 1 and word_code(t) is not None) for t in sample
        )
        return bool(sample) and not valued and not all(map(is_quality_word, sample))

    def variety(self, index: int) -> tuple[bool, int]:
        """Rank a column of text by how well it could tell tags apart."""
        return self.mostly(index, names.INSTRUMENT), len(pc.unique(self.batch.column(index)))

    def texts(self, index: int) -> Iterator[str]:
        """Give what a column holds anywhere in the file, with few repeats."""
        for cells in itertools.chain([self.batch.column(index)], self._whole_column(index)):
            yield from map(tidy, as_text(pc.unique(cells)).to_pylist())

    def varies(self, index: int) -> bool:
        """Say whether a column names a second instrument anywhere in the file."""
        instruments = filter(names.INSTRUMENT.match, self.texts(index))
        first = next(instruments, None)
        return any(other != first for other in instruments)

    def is_sparse(self, index: int, beside: int) -> bool:
        """Say whether a column is blank on many of the lines that another one fills."""
        cells = as_text(self.batch.column(index).filter(self.batch.column(beside).is_valid()))
        return 10 * int(matching(cells, r'[^\s"-]').sum()) < 9 * len(cells)

    def take(self, known: list[str], labels: bool = False) -> int | None:
        for index in self.named(known):
            if not labels or not any(re.fullmatch(r"-?\d+[.,]\d+", t) for t in self.sample(index)):
                del self.free[index]
                return index
        return None

    def named(self, known: list[str]) -> list[int]:
        found = [index for index in self.free if self.keys[index] in known]
        return sorted(found, key=lambda index: known.index(self.keys[index]))

    def fraction(self) -> tuple[int, int] | None:
        """Take a column of the parts of a second, with the number of them in one."""
        for index in self.free:
            parts = names.per_second(self.names[index])
            if parts and index != self.header.time:
                counts = [re.fullmatch(r"(\d+)(?:[.,]0*)?", text) for text in self.sample(index)]
                if all(count and int(count[1]) < parts for count in counts):
                    del self.free[index]
                    return index, parts
        return None

    def tag_numbers(self) -> list[int]:
        """List the columns such as ValueId, whose numbers stand for tags."""
        found = [i for i in self.free if names.TAG_NUMBER.fullmatch(self.keys[i])]
        return [i for i in found if self.keys[i] != "id" and not self._only_counts(i)]

    def _only_counts(self, index: int) -> bool:
        """A LogId that no two lines share numbers the lines."""
        cells = self.batch.column(index)
        return not self.sample(index) or (
            "log" in self.keys[index] and len(pc.unique(cells)) == len(cells)
        )

    def stamps(self) -> list[list[int]]:
        """Take the columns of times, with a date and its clock as one."""
        kinds = self.kinds = {index: kind for index in self.free if (kind := self._kind(index))}
        stamps = []
        for index, kind in kinds.items():
            beside = [
                i for i in (index + 1, index - 1) if kinds.get(i) == "clock" and i in self.free
            ]
            if kind == "date" and beside:
                stamps.append([index, beside[0]])
                del self.free[beside[0]]
            elif kind != "clock":
                stamps.append([index])
        if len(stamps) == 1 and len(stamps[0]) == 1 and self._is_day(stamps[0][0]):
            stamps[0] += self._distant_clock(kinds)
        for stamp in stamps:
            if self.mostly(stamp[-1] + 1, _HALF_OF_DAY):
                stamp.append(stamp[-1] + 1)
        for index in itertools.chain(kinds, *stamps):
            self.free.pop(index, None)
        return stamps

    def _is_spelled_out(self, index: int) -> bool:
        """These names are believed, whatever the first cells hold: some tags' values are dates."""
        usual = ("valve", "tag", "value", "quality", "unit")
        return self.keys[index] in usual and "tag" in self.keys and "value" in self.keys

    def _is_day(self, index: int) -> bool:
        day_numbers = all(re.fullmatch(r"\d{5}", text) for text in self.sample(index))
        return self.kinds[index] == "date" or (self.kinds[index] == "count" and day_numbers)

    def _distant_clock(self, kinds: dict[int, str]) -> list[int]:
        clocks = [index for index, kind in kinds.items() if kind == "clock"]
        clock_names = ("time", "zeit", "uhrzeit", "heure", "hora", "hour")
        odd = [i for i in self.free if self.keys[i] in clock_names and i not in kinds]
        if odd and not clocks:
            raise ReadError(
                f"The column {self.names[odd[0]]!r} does not hold times of day like 09:00:00."
            )
        return clocks[:1]

    def _kind(self, index: int) -> str | None:
        if self._is_spelled_out(index):
            return None
        cells = self.batch.column(index)
        named = bool(names.TIME.fullmatch(self.keys[index])) or index == self.header.time
        numeric = not named and (pa.types.is_floating(cells.type) or self.mostly(index, NUMBER))
        if not numeric and self.mostly(index, DATE):
            # A long table may well begin with many lines at midnight.
            days = as_text(pc.unique(cells).drop_null()[:9]).to_pylist()
            return "moment" if any(re.search(r":(?:0?[1-9]|[1-5]0)", d) for d in days) else "date"
        if pa.types.is_timestamp(cells.type):
            return "moment"
        if numeric:
            sample = self.sample(index)[:3]
            paired = all(names.is_time(self.names[i]) for i in (index, self.header.time))
            own = paired and names.TIME_SUFFIX.sub("", self.names[self.header.time])
            return "count" if own and sample and all(map(is_count, sample)) else None
        for kind, form in ("moment", MOMENT), ("clock", CLOCK):
            if self.mostly(index, form):
                return kind
        sample = self.sample(index)[:9]
        if index == self.header.time:  # even if its first cells are unreadable
            return "count" if self.mostly(index, NUMBER) else "moment"
        if named and self.keys[index] not in ("t", "data"):
            if any(map(is_count, sample)):
                return "count"
            if self.mostly(index, _GROUPED_DAY):
                return "empty"
        return "empty" if not sample and names.TIME_SUFFIX.search(self.names[index]) else None

    def main(self, stamps: list[list[int]]) -> list[int]:
        """Choose among several times on one line: the measurement's own, and UTC before local."""

        def merit(stamp: list[int]) -> tuple[bool, ...]:
            key, kind = self.keys[stamp[0]], self.kinds[stamp[0]]
            full = kind in ("moment", "count") or len(stamp) > 1
            named = bool(names.TIME.fullmatch(key))
            utc = "utc" in self.names[stamp[0]].lower()
            return kind != "empty", named, full, utc, "server" not in key, kind != "count"

        return max(stamps, key=merit)

    def qualities(self) -> list[int]:
        """List a long table's quality columns, best first: by name, or else by their words."""
        named = self.named(names.QUALITY)
        others = [
            index
            for index in self.free
            if (names.QUALITY_SUFFIX.search(self.names[index]) and self.is_quality(index))
            or self.mostly(index, _VERDICT)
            or self.is_flag(index)
        ]
        found = named + [i for i in others if i not in named and not self._is_spelled_out(i)]
        return sorted(found, key=lambda index: not self.sample(index))

    def is_flag(self, index: int) -> bool:
        """Say whether a column such as IsReliable or State tells if the value beside it is good."""
        key, sample = self.keys[index], self.sample(index)
        if key == "error":  # blank while all is well, unless it is a control error
            return not any(map(NUMBER.match, sample))
        if names.FLAG.fullmatch(key):
            return all(text in ("0", "1") or is_quality_word(text) for text in sample)
        return key in (*names.CONDITION, "reliability") and any(map(is_quality_word, sample))

    def holds_verdicts(self, index: int) -> bool:
        """Say whether a column is of words such as Good, and no tag that reads Bad Input."""
        words = self.sample(index)
        worded = self.mostly(index, _VERDICT) and not any(map(NUMBER.match, words))
        return worded and any(map(_APPROVAL.match, words))

    def is_quality(self, index: int) -> bool:
        """Tell a quality from a flow called Q, or a pump's status."""
        words = (text for text in self.sample(index) if len(text) > 1 and not is_quality_word(text))
        return not any(_FRACTION.fullmatch(word) or word_code(word) is not None for word in words)
