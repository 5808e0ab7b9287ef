"""The names that historians and spreadsheets give their columns."""

import difflib
import functools
import re
from collections.abc import Iterable

TIME_WORD = (
    "time|timestamp|stamp|date|ts|epoch|unix|zeit|zeitstempel|zeitpunkt|datum|uhrzeit|heure"
    "|horodatage|fecha|hora|data|ora|tijd|tid|czas|время|дата"
)
_TIME_DETAIL = (
    "t|utc|gmt|local|source|server|sample|event|log|record|reading|string|and|und|et|y|excel"
    "|serial|s|sec|seconds|inseconds|ms|us|ns"
)
TIME = re.compile(f"(?:{_TIME_DETAIL})?(?:{TIME_WORD})(?:{TIME_WORD}|{_TIME_DETAIL}){{0,3}}|t")
TIME_SUFFIX = re.compile(rf"(?i)(?:^|[\s._:/-]+)(?:{TIME_WORD}|date.?time|time.stamp)$")
VALUE_SUFFIX = re.compile(r"(?i)(?:^|[\s._:/-]+)(?:value ?y?|val|wert|valeur|valor)(?:\.?\d+)?$")
QUALITY_SUFFIX = re.compile(
    r"(?i)(?:[\s._:/-]+(?:q|qual|q?status|qlevel|sts|flags?)|[\s._:/-]*(?:quality|qualität|confidence))$"
)
UNIT_SUFFIX = re.compile(r"(?i)[\s._:/-]+(?:units?|uom|eu|einheit)$")
INSTRUMENT = re.compile(r"\S*(?<![A-Za-z])(?!LOT|RUN)[A-Z]{2,5}[_-]?\d\S*")  # such as 21FT-101.PV
_keys = str.split

# In order of preference, where a file has several.
VALVE = _keys("valve valveid valvename valvetag ventil vanne asset equipment loop device")
TAG = _keys(
    "tag tagname tagpath varname field pointname point pipoint itemname itemid item variable"
    " variablename signal signalname sensor sensorname sensorid channel parameter metric attribute"
    " role messstelle messpunkt datapoint fqn alias propertyalias name displayname browsename"
    " nodeid path tagid tagindex id"
)
TAG_NUMBER = re.compile(  # a number that stands for a tag's name
    r"(?:.*(?:tag|point|value|variable|item|signal|sensor|channel|series|object|metric|trend|log"
    r"|measurement|property|parameter|node|topic|slice|history|stream)|var|ch|dp|pen)"
    r"(?:id|index|idx|no|nr|num|number|key)|id"
)
PARAMETER = _keys("field parameter attribute metric")  # of a tag that another column names
VALUE = _keys(
    "value varvalue val wert messwert valeur valor valore значение reading floatvalue doublevalue"
    " numericvalue realvalue intvalue integervalue longvalue booleanvalue vvalue stringvalue"
    " actualvalue presentvalue currentvalue datavalue tagvalue"
)
AVERAGE = _keys("average avg mean")
QUALITY = _keys(
    "opcquality quality qualitycode dataquality qualität qualitaet qualité calidad qualitydetail"
    " güte qualitystring qualitytext qualityflag qual statuscode status confidence validity valid"
    " isvalid good isgood questionable bad isbad dataintegrity reliability flag flags qc q"
)
# These are a quality if their words are those of one.
CONDITION = _keys("state health error fault stale ok success")
FLAG = re.compile(  # of yes or no, beside a value
    r"(?:is|has|value|data|sample)*(?:(?P<bad>bad|(?<=is)(?:null|system)|error|stale|faulty?"
    r"|fail(?:ed|ure)|questionable|uncertain|suspect|outofservice)|(?P<denied>un|in|not)?"
    r"(?:good|ok|valid|reliable|trusted|success|healthy|usable))(?:flag)?"
)
UNIT = _keys("unit units uom engunits engineeringunits unitofmeasure eu einheit unité unidad")
FRACTION = re.compile(  # of a second, in a column of its own
    r"(?:time|timestamp|ts)?(?:offset)?(?:in)?(?:(?P<ms>milli|msec|ms)|(?P<us>micro|usec)"
    r"|(?P<ns>nano|nsec|ns))(?:s|secs?|seconds?|tm)?(?:offset|part)?"
)
DESCRIPTION = _keys("description descriptor desc beschreibung comment comments note notes remarks")
ROW_NUMBER = re.compile(r"|unnamed\d+|index(?:level\d+)?|row|rowid|no|nr|id|table|result")

_MEASURE = (
    r"%\w{0,6}|pct|percent|[°º] ?[cfk]?|deg ?[cfk]?|[cfk]|[mkµ]?bar ?\(?[ag]?\)?|[hkm]?pa[ag]?"
    r"|psi[agd]?|(?:mm|in) ?(?:h2o|hg|wc)|[mk]?[av]|[km]?w|k?hz|rpm|gpm|lpm|ppm|ph"
    r"|[mk]{0,2}[sa]?cf[mhd]|[mk]?bpd"
    r"|[ns]?[mc]?m[23²³]?|[mhk]?l|[mk]?g|k?t|k?lbs?|gal|bbl|ft3?|[µu]s|m?s|sec|min|hr?|d|1"
)
MEASURE = re.compile(rf"(?i)(?!1$)(?:{_MEASURE})(?: ?/ ?(?:{_MEASURE}))?")
ONES = "ones"  # the unit of a bare number among others that are in thousands


@functools.lru_cache(50_000)
def key(name: str) -> str:
    """Reduce a name to what tells it apart: no case, punctuation or bracketed remark."""
    return re.sub(r"\s[\[(][^\[(]*[\])]\s*$|\([^(]*\)$|[\W_]+", "", name).lower()


def per_second(name: str) -> int | None:
    """Say how many of a column's counts make a second, if it is named as a fraction of one."""
    found = FRACTION.fullmatch(key(name))
    return {"ms": 10**3, "us": 10**6, "ns": 10**9}[str(found.lastgroup)] if found else None


def unguarded(name: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", name)


def is_time(name: str) -> bool:
    return len(name) < 200 and bool(TIME.fullmatch(key(name)) or TIME_SUFFIX.search(name))


@functools.lru_cache(50_000)
def is_structural(name: str) -> bool:
    """Say whether a column tells when or whose a reading is."""
    return bool(TIME.fullmatch(plain := key(name))) or plain in VALVE or plain in TAG


def split_unit(name: str) -> tuple[str, str | None]:
    """Split `FT101 [m3/h]` into tag and unit. `AI[3]` and `Flow (north)` are whole names."""
    name = " ".join(name.split())
    if found := re.fullmatch(r"(.*?\S)( ?)(?:\[([^\[\]]*)\]|\(((?:[^()]|\(\w\))*)\))", name[:500]):
        unit = (found[3] or found[4] or "").strip()
        set_apart = found[2] and found[3] is not None and not unit.isdigit()
        set_apart = set_apart or (key(found[1]) in VALUE and not re.search(r"[A-Z].*\d", unit))
        if set_apart or (MEASURE.fullmatch(unit) and unit.lower() not in ("a", "c", "d")):
            return found[1], unit or None
    return name, None


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest match, or nothing."""
    by_key = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), by_key, 1, 0.5)
    return f" Did you mean {by_key[near[0]]!r}?" if near else ""
