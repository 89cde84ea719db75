"""Labels from a file or a pattern."""

from pathlib import Path

import pytest

import rbmcli

from ..files import write


def test_labels_come_from_a_file_or_a_pattern(colours):
    names = rbmcli.read("photos").names
    Path("plain.txt").write_text("\n".join(str(n % 2) for n in range(30)))
    Path("named.csv").write_text(
        "file;label\n" + "\n".join(f"{name};{len(name)}" for name in names[::-1]), "utf-16"
    )
    assert rbmcli.read("photos", labels="plain.txt").labels[:3].tolist() == ["0", "1", "0"]
    assert rbmcli.read("photos", labels="named.csv").labels.tolist() == [
        str(len(name)) for name in names
    ]
    assert rbmcli.read("photos", labels=r"(\d+)", classes="3,14").names.tolist() == [
        "=red/3",
        "=red/14.png",
        "blue/3",
        "blue/14.png",
    ]


def test_a_label_file_is_joined_on_ids_or_refused(animals):
    write("labels.csv", [["label", "id"], *([f"L{row[0]}", row[0]] for row in animals[:0:-1])])
    assert rbmcli.read("animals.csv", labels="labels.csv").labels[:2].tolist() == ["L000", "L001"]
    write("labels.csv", [[f"other{n}", n % 2] for n in range(120)])
    with pytest.raises(rbmcli.DataError, match=r"labels\.csv.*animals\.csv"):
        rbmcli.read("animals.csv", labels="labels.csv")


def test_a_quoted_empty_label_keeps_its_row():
    Path("labels.csv").write_text('y\n0\n1\n""\n1\n')
    labels = rbmcli.read([[0], [1], [2], [3]], labels="labels.csv").labels
    assert labels.tolist() == ["0", "1", "", "1"]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("label\na\n\nb\na\n", ["a", "", "b", "a"]),
        ("y\n0\n1\n1\n\n", ["0", "1", "1", ""]),
        ("species\n\na\nb\nb\na\n\n", ["a", "b", "b", "a"]),
        ("a\nb\n\nb\na\n", ["a", "b", "b", "a"]),
        ("0\n1\n0\n1\n1\n", ["1", "0", "1", "1"]),
        ("Yes\nno\nyes\nYes\n", ["Yes", "no", "Yes", "Yes"]),
        ("species\na\n\nb\na\n", r"'species'.*line 3\b"),
        ("0\n1\n1\n0\n\n", ["0", "1", "1", "0"]),
        ('"x"\n"1" "a b"\n"2" "c"\n"3" "c"\n"4" "a b"\n', ["a b", "c", "c", "a b"]),
        ("species\ncat\ncat\ncat\n", r"'species'.*\b3 values.*\b4 rows"),
        ("y\n0\n1\n1\n", r"'y'.*\b3 values.*\b4 rows"),
        ("a\nb\na\nb\na\n", r"`labels`.*\b5 values.*\b4 rows"),
    ],
)
def test_no_header_or_blank_line_shifts_the_labels(text, outcome):
    Path("labels.txt").write_text(text)
    if isinstance(outcome, str):
        with pytest.raises(rbmcli.DataError, match=outcome):
            rbmcli.read([[0], [1], [2], [3]], labels="labels.txt")
    else:
        assert rbmcli.read([[0], [1], [2], [3]], labels="labels.txt").labels.tolist() == outcome


def test_labels_that_differ_in_case_are_one_class():
    write(
        "a.csv",
        [["x", "label"], *([n / 7, ("no", "yes", "No", "YES", "no")[n % 5]] for n in range(20))],
    )
    assert set(rbmcli.read("a.csv").labels) == {"no", "yes"}
    assert len(rbmcli.read("a.csv", classes="Yes")) == 8
