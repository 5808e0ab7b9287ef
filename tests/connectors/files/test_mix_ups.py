"""Exports in which tags could be mixed up, or that a spreadsheet has damaged."""

import zipfile

import openpyxl
import pytest

from connectors.errors import ReadError
from connectors.files import Files

T0, T1 = "2024-03-04T09:00:00", "2024-03-04T09:00:10"
WANTED = {"FT1": [(T0, 1.5)], "ZT1": [(T1, 3.5)]}


@pytest.mark.parametrize(
    "text",
    [
        f"Horodatage;Repère;Mesure\n{T0};FT1;1,5\n{T1};ZT1;3,5\n",
        f"Time,Area,Instrument,Value\n{T0},North,FT1,1.5\n{T1},North,ZT1,3.5\n",
        f"Tag: FT1\nTime,Value\n{T0},1.5\n\nTag: ZT1\nTime,Value\n{T1},3.5\n",
        f"FT1\nTime,Value,Quality\n{T0},1.5,Good\n\nZT1\nTime,Value,Quality\n{T1},3.5,Good\n",
        f"FT1,,ZT1,\nNumber of Values:,1,Number of Values:,1\n{T0},1.5,{T1},3.5\n",
    ],
)
def test_tags_stay_apart(read, text):
    assert read(text) == WANTED


@pytest.mark.parametrize("columns", ["Tag,Parameter", "Module,Parameter", "Element,Attribute"])
def test_a_tag_and_its_parameter_are_one_name(read, columns):
    text = f"Time,{columns},Value\n{T0},FIC1,OP,1\n{T0},FIC1,PV,2\n{T0},FIC2,OP,3\n"
    assert read(text) == {"FIC1.OP": [(T0, 1)], "FIC1.PV": [(T0, 2)], "FIC2.OP": [(T0, 3)]}


@pytest.mark.parametrize("name", ["FT1", "Level"])
def test_batch_numbers_are_not_tags(read, name):
    assert list(read(f"Time,Batch,{name}\n{T0},LOT17,1.5\n{T1},LOT18,2.5\n")) == [name]


@pytest.mark.parametrize(
    ("titles", "tags"),
    [
        (["FT1", "ZT1"], ["FT1", "ZT1"]),
        (["OP", "PV"], ["FIC1.OP", "FIC1.PV"]),
        (["Sheet1", "Sheet2"], ["FIC1"]),
    ],
)
def test_a_sheet_for_each_tag(tmp_path, readings, titles, tags):
    book = openpyxl.Workbook(write_only=True)
    for title, time in zip(titles, (T0, T1), strict=True):
        sheet = book.create_sheet(title)
        sheet.append(["Time", "Value"])
        sheet.append([time, 1.5])
    book.save(tmp_path / "FIC1.xlsx")
    assert list(readings(Files(tmp_path))) == tags


@pytest.mark.parametrize("name", ["State", "OPC Status", "Status Text"])
def test_quality_words_count_under_any_name(read, name):
    text = f"Time,Tag,Value,{name}\n{T0},FT1,1.5,Good\n{T1},FT1,0,Bad\n"
    assert read(text) == {"FT1": [(T0, 1.5), (T1, "bad")]}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("Value Quality", "192", "0"), ("Güte", "192", "0"), ("Flag", "", "E")],
)
def test_mixed_codes_are_not_ignored(read, name, good, bad):
    text = f"Time,Tag,Value,{name}\n{T0},FT1,1.5,{good}\n{T1},FT1,0,{bad}\n"
    with pytest.raises(ReadError, match="--good-quality"):
        read(text)
    assert read(text, good_quality=good or "blank") == {"FT1": [(T0, 1.5), (T1, "bad")]}


def test_factorytalk_marks_only_its_bad_readings(read):
    text = ";Date,Time,Millitm,Tagname,Value,Status\n"
    text += "2024-03-04,09:00:00,0,FT1,1.5,\n2024-03-04,09:00:10,0,FT1,0,E\n"
    assert read(text) == {"FT1": [(T0, 1.5), (T1, "bad")]}


def test_a_column_exported_twice_is_not_its_own_quality(read):
    assert read(f"Time,FT1,FT1\n{T0},1,1\n{T1},3,3\n")["FT1"] == [(T0, 1), (T1, 3)]


def test_am_and_pm_in_a_column_of_their_own(read):
    text = "Date,Time,AM/PM,FT1\n2024-03-04,9:00:00,AM,1\n2024-03-04,9:00:00,PM,2\n"
    assert read(text) == {"FT1": [(T0, 1), ("2024-03-04T21:00:00", 2)]}


def test_a_joined_export_with_another_separator_is_not_dropped(read):
    text = "Time,FT1\n" + f"{T0},1.5\n" * 9 + "Time;FT1\n" + f"{T1};2,5\n" * 3
    with pytest.raises(ReadError, match=r"line 12: .* another separator"):
        read(text)


def test_seconds_that_a_spreadsheet_dropped_are_pointed_out(save):
    files = Files(save("Time,FT1\n" + "".join(f"2024-03-04 9:0{i // 6},{i}\n" for i in range(18))))
    list(files)
    assert "dropped their seconds" in " ".join(files.account.lines())


def test_a_second_tag_far_down_a_column_of_unknown_name(read, small_blocks):
    text = "Time,Repère,Mesure\n" + f"{T0},FT1,1.5\n" * 200 + f"{T1},ZT1,3.5\n"
    assert list(read(text)) == ["FT1", "ZT1"]


@pytest.mark.parametrize(
    ("header", "row", "tag"),
    [
        ("Source,flow", "PLC1", "flow"),
        ("Host,Metric,Value", "gateway,FT1", "FT1"),
        ("Tag,Parameter,Value", "FT1,Feed flow", "FT1"),
        ("Device,Source,Metric,Value", "V1,PLC1,flow", "V1.flow"),
    ],
)
def test_a_column_that_tells_nothing_apart_is_no_part_of_a_name(read, header, row, tag):
    assert list(read(f"Time,{header}\n{T0},{row},1.5\n{T1},{row},2.5\n")) == [tag]


@pytest.mark.parametrize("name", ["{}_2024-03-04.csv", "{} 20240304.csv", "{}/2024-03-04.csv"])
def test_a_date_in_a_files_name_is_no_part_of_its_tag(save, tmp_path, readings, name):
    for tag, [(time, value)] in WANTED.items():
        save(f"Time,Value\n{time},{value}\n", name.format(tag))
    assert readings(Files(tmp_path)) == WANTED


def test_a_file_for_each_valve_is_not_one_valve(save, tmp_path, readings):
    for valve in "FV101", "FV102":
        save(f"time,OP\n{T0},1.5\n", f"flat/{valve}.csv")
        save(f"time,OP\n{T0},1.5\n", f"sorted/valve={valve}/{valve}.csv")
    with pytest.raises(ReadError, match="valve=FV102"):
        list(Files(tmp_path / "flat"))
    assert list(readings(Files(tmp_path / "sorted"))) == ["FV101.OP", "FV102.OP"]


def test_a_fraction_of_a_day_is_not_a_tag(read):
    with pytest.raises(ReadError, match="'Time' does not hold times of day"):
        read("Date,Time,FT1\n45355,0.375,1\n45355,0.5,2\n")


def test_numbers_whose_point_a_spreadsheet_moved_are_refused(read):
    with pytest.raises(ReadError, match=r"line 3: 45\.123\.456 .* moved its point"):
        read(f"Time;FT1\n{T0};45.12\n{T1};45.123.456\n{T1};4.512.345\n")


def test_a_zip_of_exports_is_named_as_such(tmp_path):
    with zipfile.ZipFile(tmp_path / "exports.zip", "w") as archive:
        archive.writestr("export.csv", "Time,FT1\n")
    with pytest.raises(ReadError, match="Unpack it"):
        list(Files(tmp_path / "exports.zip"))


def test_a_tags_number_is_not_taken_for_a_month(save, readings):
    assert list(readings(Files(save(f"Time,Value\n{T0},1\n", "FT-2001-01.csv")))) == ["FT-2001-01"]
