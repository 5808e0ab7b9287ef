from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from connectors.errors import ReadError
from connectors.files import Files, ReadOptions


def table(*times):
    return "time;A\n" + "".join(f"{time};{row}\n" for row, time in enumerate(times))


def times_of(found, tag="A"):
    return [time for time, _ in found[tag]]


@pytest.mark.parametrize(
    "text",
    """2024-03-14 15:04:05|2024-03-14T15:04:05.0000000Z|2024-03-14T16:04:05+01:00|2024/3/14 15:04:05
    |2024-03-14 10:04:05 -0500|2024-03-14 16:04:05 CET|2024-03-14 15:04:05 UTC|14.03.24 15:04:05
    |2024-03-14T16:04:05+01:00[Europe/Berlin]|14.03.2024 15:04:05,000|14. 3. 2024 15:04:05
    |14.3.2024 15.04.05|14/03/2024 15:04:05|3/14/2024 3:04:05 PM|3/14/24 3:04:05 p.m.
    |3/14/2024, 3:04:05\u202fPM|14-03-2024 15:04:05|14-Mar-24 15:04:05|14-MAR-2024 03.04.05.000 PM
    |14 März 2024 15:04:05|14MAR2024:15:04:05|March 14, 2024 3:04:05 PM|Thu Mar 14 15:04:05 2024
    |Thu, 14 Mar 2024 15:04:05 GMT|Thursday, March 14th, 2024 at 3:04:05 PM|15:04:05 14/03/2024
    |20240314 15:04:05|20240314T150405Z|20240314150405|2024-03-14_15-04-05|2024年3月14日 15:04:05
    |2024-03-14 15:04:05:000|1710428645|1710428645000|1710428645000000000|1710428645,0
    |45365.62783565|45365,627836| 2024-03-14  15:04:05|'2024-03-14 15:04:05""".replace(
        "\n    ", ""
    ).split("|"),
)
def test_spellings_of_one_moment(text, read):
    assert times_of(read(table(text))) == ["2024-03-14T15:04:05"]


def test_midnight_noon_and_fractions(read):
    cells = "3/14/2024", "3/14/2024 12:00:01.25 AM", "3/14/2024 12:30 PM", "3/14/2024 24:00:00"
    assert times_of(read(table(*cells))) == [
        "2024-03-14T00:00:00",
        "2024-03-14T00:00:01.250000",
        "2024-03-14T12:30:00",
        "2024-03-15T00:00:00",
    ]


def test_milliseconds_in_their_own_column(read):
    found = read("Date,Time,Millitm,Tagname,Value\n2024-03-14,15:04:05,250,A,1\n")
    assert times_of(found) == ["2024-03-14T15:04:05.250000"]


def test_impossible_times_are_set_aside(save, readings):
    cells = "14.03.2024 09:00", "31.02.2024 09:00", "14.03.2024 25:00", "14.03.2024 09:61", "####"
    files = Files(save(table(*cells)))
    assert times_of(readings(files)) == ["2024-03-14T09:00:00"]
    assert files.account.set_aside["no readable time"] == 4


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("last", "first"), [("13/04/2024", "04-03"), ("04/13/2024", "03-04")])
def test_a_late_line_settles_the_date_order(last, first, save, readings):
    path = save(table(*["03/04/2024 09:00"] * 300, f"{last} 09:00"))
    found = readings(Files(path, saved=ReadOptions(date_order="mdy")))
    assert times_of(found)[0] == f"2024-{first}T09:00:00"


@pytest.mark.parametrize(
    ("dates", "order", "first"),
    [
        (["03/04/2024"], "mdy", "2024-03-04"),
        (["03/04/2024", "04/04/2024"], "dmy", "2024-04-03"),
        (["24/03/04"], "ymd", "2024-03-04"),
        (["03-04-24"], "mdy", "2024-03-04"),
    ],
)
def test_an_open_date_order_needs_the_option(dates, order, first, read):
    text = table(*(f"{date} 09:00" for date in dates))
    with pytest.raises(ReadError, match=r"line 2: .*--date-order"):
        read(text)
    assert times_of(read(text, date_order=order))[0].startswith(first)


def test_dates_that_need_no_option(read):
    assert times_of(read(table("04/04/2024 09:00"))) == ["2024-04-04T09:00:00"]
    assert times_of(read(table("13/04/24 23:00", "14/04/24 01:00")))[0] == "2024-04-13T23:00:00"


def test_dates_that_contradict_are_refused(read):
    with pytest.raises(ReadError, match="more than one order"):
        read(table("13/04/2024 09:00", "04/14/2024 09:00"))
    with pytest.raises(ReadError, match="line 3: 04/14/2024 is not a date with the day first"):
        read(table("04/12/2024 09:00", "04/14/2024 09:00"), date_order="dmy")


def test_saved_options_are_named_when_used_and_yield_to_given_ones(save, readings):
    path, saved = save(table("03/04/2024 09:00")), ReadOptions("Europe/Berlin", "dmy")
    files = Files(path, saved=saved)
    assert times_of(readings(files)) == ["2024-04-03T07:00:00"]
    assert "--date-order dmy, as saved by fit" in files.account.assumptions
    assert times_of(readings(Files(path, ReadOptions("UTC", "mdy"), saved))) == [
        "2024-03-04T09:00:00"
    ]


def test_a_zone_in_the_file_beats_the_option(read):
    for text in table("2024-03-14T09:00:00Z"), "Time (UTC);A\n2024-03-14 09:00;1":
        assert times_of(read(text, timezone="Asia/Tokyo")) == ["2024-03-14T09:00:00"]


def autumn_night(zone, start):
    moments = [start.replace(tzinfo=UTC) + timedelta(minutes=5 * step) for step in range(72)]
    return [(f"{m.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M}", m.timestamp()) for m in moments]


@pytest.mark.parametrize("blocks", ["whole", "small"])
@pytest.mark.parametrize("order", ["by time", "by tag", "newest first", "by wall clock"])
@pytest.mark.parametrize(
    ("zone", "start"),
    [("Europe/Berlin", datetime(2024, 10, 26, 22)), ("America/Chicago", datetime(2024, 11, 3, 4))],
)
def test_the_repeated_hour(zone, start, order, blocks, read, request):
    if blocks == "small" and order != "by wall clock":
        request.getfixturevalue("small_blocks")
    rows = [(wall, tag, true) for wall, true in autumn_night(zone, start) for tag in "XY"]
    keys = {"by tag": lambda r: r[1], "newest first": lambda r: -r[2], "by wall clock": None}
    rows.sort(key=keys.get(order, lambda r: r[2]))
    text = "time,tag,value\n" + "".join(f"{wall},{tag},{true}\n" for wall, tag, true in rows)

    with pytest.raises(ReadError, match="--timezone"):
        read(text)
    found = read(text, timezone=zone)

    assert len(found["X"]) == len(found["Y"]) == 72
    for time, true in found["X"] + found["Y"]:
        assert datetime.fromisoformat(f"{time}Z").timestamp() == true


def test_a_utc_log_passes_through_that_night_even_when_exports_overlap(read):
    night = table(*(wall for wall, _ in autumn_night("UTC", datetime(2024, 10, 26, 22))))
    assert len(read(night + night)["A"]) == 144


def test_a_time_that_the_zone_skipped_is_refused(read):
    with pytest.raises(ReadError, match="line 2: clocks in Europe/Berlin skipped"):
        read(table("2024-03-31 02:30"), timezone="Europe/Berlin")


def test_a_misspelt_zone_gets_the_nearest():
    with pytest.raises(ReadError, match="Europe/Vienna"):
        ReadOptions(timezone="Europe/Viena")
