"""Delimited text as people save it."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import rbmcli
from rbmcli.data.sources import open_source

from ..files import cells, write


@pytest.mark.slow
def test_a_spreadsheets_export_reads_like_the_clean_file_and_keeps_its_style(rbm, animals):
    saved = [[cell.replace(".", ",") for cell in row] for row in animals]
    write(
        "saved.csv",
        [["Animals of 2020", *[""] * 7], [], *saved[:50], [""] * 8, *saved[50:], []],
        ";",
        "cp1252",
    )
    clean, messy = rbmcli.read("animals.csv"), rbmcli.read("saved.csv", encoding="cp1252")
    assert messy.schema == clean.schema
    assert_array_equal(messy.values, clean.values)
    rbm("train saved.csv --epochs 5 --encoding cp1252")
    rbm("impute saved.csv -o filled.csv")
    written = cells("filled.csv", ";", "cp1252")
    assert written[4][:6] == saved[4][:6]
    rbm("impute animals.csv -o expected.csv --encoding utf-8")
    assert re.fullmatch(r"-?\d+,\d\d", written[1][2])
    assert written[1][2] == cells("expected.csv")[1][2].replace(".", ",")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1.5;2\n2.5;3,5\n3;4\n", "row 2, column b.*3,5.*row 1, column a.*1.5"),
        ("a;b\n2.800;2\n900;3\n", "row 1, column a.*2.800.*`decimal="),
        ('a,b\n1,x\n2,"big\n3,x\n4,y\n', 'line 3,.*"'),
        ('a,b\n1,"big\n2,x\n3,"x"\n4,y\n', 'line 2,.*"'),
        ("1,2,3,4,5\n5,3,4,1,1\n2,2,5,3,1\n", "`header=True` or `header=False`"),
        ("k,b\nx,1\ny,2\nx,6\nAverage,3\n", "'Average'"),
        ('a,b\n1,"1,250"\n2,"2,500"\n5,7\n', "row 1, column b.*1,250.*`decimal="),
        ("a,b\n1,2\n3,4\n5,6,7\n1,1\n", "line 4,.*'5,6,7'"),
        ("a,b,a\n1,2,3\n4,5,6\n", "2 columns.*'a'"),
        ("a,b\n", "table.csv.*`header=False`"),
        ("k,b\nx,1\ny,2\nx,4\nTotal,7\n", "'Total'"),
        ("n,k,b\n1,x,1\n2,y,2\n3,x,4\n,Total,7\n", "'Total'"),
        ("k,b\nx,1\ny,2\nx,4\n,\nSource: a survey,\n", "'Source: a survey'"),
        ("a,b\n1,inf\n2,3\n4,5\n", "inf .*row 1, column b"),
    ],
)
def test_an_ambiguous_table_is_explained(text, cause):
    Path("table.csv").write_text(text)
    with pytest.raises(rbmcli.DataError, match=cause):
        rbmcli.train("table.csv", epochs=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1.5,2\n2.5,x3\n3,4\n1,7\n", "row 2, column b.*'x3'"),
        ("a,b\n1.5,2%\n2.5,3\n3,4%\n", "row 2, column b.*'3'"),
        ("a,b\n1.5,$2\n2.5,$3\n3,€4\n", "row 3, column b.*'€4'"),
        ("a\n" + "".join(f"{n}.5\n-\n" for n in range(20)), "row 2, column a.*'-'"),
        ("a\n" + "".join(f"{n}.5 mm\n" for n in range(20)), "'0.5 mm'"),
        ("label,Target,x\n1,2,3\n2,1,5\n", "`labels"),
    ],
)
def test_a_column_whose_type_or_role_cannot_be_inferred_is_rejected(text, cause):
    Path("table.csv").write_text(text)
    with pytest.raises(rbmcli.RbmError, match=cause):
        rbmcli.train("table.csv", epochs=1)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('a,b\n0.5,"1,250.5"\n2,7\n3,-8\n', {}),
        ("a;b\n0,5;1.250,5\n2;7\n3;-8\n", {}),
        ("a;b\n0,5;1 250,5\n2;7\n3;−8\n", {}),
        ("a , b\n 0.5 , 1250.5\n2, 7\n3, -8\n", {}),
        ("sep=|\na|b\n.5|1.2505e3\n2|+7\n3|-8\n", {}),
        ('"a" "b"\n"r1" 0.5 1250.5\n"r2" 2 7\n"r3" 3 -8\n', {}),
        ("0.5,1250.5\r2,7\r3,-8", {}),
        ("2019,2020\n0.5,1250.5\n2,7\n3,-8\n", {}),
        ("0,1\n0.5,1250.5\n2,7\n3,-8\n", {}),
        ("7,3\n0.5,1250.5\n2,7\n3,-8\n", {"header": True}),
    ],
)
def test_numbers_are_read_however_they_are_spelled(text, options):
    Path("table.txt").write_text(text, newline="")
    assert_array_equal(rbmcli.read("table.txt", **options).values, [[0.5, 1250.5], [2, 7], [3, -8]])


def test_one_column_stays_one_column():
    Path("a.csv").write_text("x\n1,5\n2,5\n3,25\n")
    assert_array_equal(rbmcli.read("a.csv").values, [[1.5], [2.5], [3.25]])
    Path("a.csv").write_text("city\n" + "New York\nLos Angeles\n" * 3)
    assert rbmcli.read("a.csv").schema.columns[0].categories == ("Los Angeles", "New York")


def test_real_tables(real_data):
    binary = rbmcli.read(real_data("tables/mushrooms.train.data"))
    assert (binary.values.shape, binary.schema.is_block) == ((2000, 112), True)
    raw = rbmcli.read(real_data("tables/penguins_raw.csv"))
    assert (len(raw), len(raw.schema.columns)) == (344, 12)


def lines(header, line, count=40):
    """`line` makes each from its number."""
    return "".join(f"{text}\n" for text in (header, *map(line, range(count))) if text)


def values_of(text, name="a.csv", **options):
    Path(name).write_text(text)
    return rbmcli.read(name, **options).table.values.to_pydict()


def filled(train, later, encoding="utf-8"):
    Path("train.csv").write_bytes(train.encode(encoding))
    Path("later.csv").write_bytes(later.encode(encoding))
    rbmcli.train("train.csv", "model.h5", epochs=150, force=True, encoding=encoding)
    rbmcli.impute("model.h5", "later.csv", "filled.csv")
    return Path("filled.csv").read_bytes().decode(encoding)


@pytest.mark.slow
def test_the_model_remembers_the_dialect_unless_a_file_contradicts_it():
    def line(n):
        return f"{600 + 15 * n:,};{30 + 0.75 * n:.1f}".translate(str.maketrans(",.", ".,"))

    text = filled(lines("preis;qm", line, 200), "preis;qm\r\n2.800;\r\n;140\r\n")
    assert re.fullmatch(r"preis;qm\r\n2\.800;1[34]\d,\d\r\n2\.[6-9]\d\d;140\r\n", text)
    Path("later.csv").write_text("preis;qm\n2800.5;1.25\n")
    assert rbmcli.read("later.csv", model="model.h5").values.tolist() == [[2800.5, 1.25]]
    Path("later.csv").write_text("preis;qm\n2.800;100\n900;12.5\n")
    with pytest.raises(rbmcli.DataError, match=r"12\.5.*2\.800.*`decimal="):
        rbmcli.read("later.csv", model="model.h5")
    rbmcli.sample("model.h5", 5, "new.csv", steps=5)
    assert re.fullmatch(r"preis;qm\n((\d\.)?\d{3};\d+(,\d)?\n){5}", Path("new.csv").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spell", "value", "fill"),
    [
        (lambda n: f'"${n * 125.25 + 1000:,.2f}"', 1000, r'"\$\d,\d{3}\.\d\d"'),
        (lambda n: f'"({n * 125.25 + 1000:,.2f})"', -1000, r'"\(\d,\d{3}\.\d\d\)"'),
        (lambda n: f"-£{n + 1}", -1, r"-£\d+"),
        (lambda n: f"{n + 0.5} %", 0.005, r"\d+\.\d %"),
    ],
)
def test_money_and_percentages_are_numbers_filled_in_their_own_style(spell, value, fill):
    text = filled(lines("x,y", lambda n: f"{n / 3:.1f},{spell(n)}"), "x,y\n6.0,\n")
    assert re.fullmatch(f"x,y\n6.0,{fill}\n", text)
    assert rbmcli.read("train.csv").values[0, 1] == value


@pytest.mark.slow
def test_the_model_remembers_a_given_encoding_and_rejects_text_that_it_would_garble():
    train = lines("x,Город", lambda n: f"{n % 2 * 9 + n / 50},{('Москва', 'Пермь')[n % 2]}")
    assert filled(train, "x,Город\n0.1,\n,Пермь\n", "cp1251").startswith("x,Город\n0.1,Москва\n")
    Path("later.csv").write_text("x,Город\n0.1,Пермь\n", "utf-8")
    with pytest.raises(rbmcli.DataError, match=r"cp1251.*`encoding='utf-8'`"):
        rbmcli.read("later.csv", model="model.h5")
    Path("later.csv").write_text("x,Город\n0.1,Пермь\n", "utf-8-sig")
    assert rbmcli.read("later.csv", model="model.h5").table.texts("Город").tolist() == ["Пермь"]


def test_undecodable_text_is_rejected_by_line():
    Path("a.csv").write_bytes("a\nKöln\n".encode() + "Köln\n".encode("cp1252"))
    for encoding, error_type, cause in (
        (None, rbmcli.DataError, r"line 3\b.*`encoding="),
        ("utf-8", rbmcli.DataError, r"line 3\b.*utf-8.*`encoding="),
        ("utf-9", rbmcli.OptionError, "`encoding='utf-9'`"),
    ):
        with pytest.raises(error_type, match=cause):
            rbmcli.read("a.csv", encoding=encoding)


def test_a_list_in_quotes_changes_no_other_column():
    text = lines("length,choices", lambda n: f'{n + 1}.250,"{n % 2 + 1},3"')
    assert values_of(text)["length"][0] == 1.25
    assert rbmcli.read("a.csv").schema.columns[0].categories == ("1,3", "2,3")


def test_evidence_comes_from_the_whole_column():
    text = lines("x,zip", lambda n: f"{n / 7},{(10001, 94110)[n % 2]}", 3000) + "1,02139\n"
    assert values_of(text)["zip"][-1] == "02139"
    text = lines("a;b", lambda n: f"{n % 9 + 1}.250;{n}", 3000) + "1.000;0,5\n"
    assert values_of(text)["a"][0] == 1250


def test_odd_columns_are_left_out_or_read_but_do_not_stop_the_rest():
    def line(n):
        ticket = f"A/{n % 5} {n * 37}" if n % 4 == 0 else 70_000 + n * 37
        return f"{n / 7},+44 20 {5000 + n} 8376,{ticket},{n * 5 % 12},{'Average' if n == 39 else 'Good'}"

    values_of(lines("x,contact,ticket,key,rating", line))
    dataset = rbmcli.read("a.csv")
    assert (len(dataset), dataset.schema.header) == (40, ("x", "key", "rating"))
    rbmcli.split("a.csv", 0.5, ("one.csv", "two.csv"))
    assert {*Path("one.csv").read_text().splitlines()} < {*Path("a.csv").read_text().splitlines()}
    assert values_of(lines("", lambda n: f"{n / 7},'{n % 2 * 2 - 1}'"))[""][:2] == [-1, 1]


@pytest.mark.slow
def test_missing_marks_are_counted_set_and_remembered(rbm):
    text = lines("x,region", lambda n: f"{n % 4 * 2.5},{('NA', 'EU', 'APAC')[n % 3]}")
    assert values_of(text, missing="")["region"][0] == "NA"
    assert re.search(r"\b14 [a-z ]+ NA in region", rbm("train a.csv --epochs 1").stderr)
    rbm("train a.csv --epochs 1 --force --missing 0")
    later = rbmcli.read("a.csv", model="model.h5").table.values.to_pydict()
    assert (later["x"][:2], later["region"][0]) == ([None, 2.5], "NA")
    ratings = np.arange(120).reshape(40, 3) % 5
    model = rbmcli.train(ratings, missing=0, epochs=1)
    assert rbmcli.impute(model, ratings, steps=5).min() == 1


@pytest.mark.parametrize(
    ("top", "options", "outcome"),
    [
        ("score,,", {}, (30, "score")),
        ("Results,,\nx,y,z", {}, (30, "x")),
        ("Results, by site\nx,y,z", {}, r"\b2 names.*\b3 columns"),
        ("Exported,2021-10-20,\nRows,30,\nx,y,z", {}, "column Exported, has 'Rows'"),
        ("# made by hand", {}, (30, "column 1")),
        ("2019,2020,2021", {}, (30, "2019")),
        ("2019,2021,2024", {}, "`header=True`"),
        ("2019,2021,2024", {"header": False}, (31, "column 1")),
        ("oops,0.3,0.7", {}, "`header=True`"),
        ("0.5,,", {}, (31, "column 1")),
        ("x,y", {}, r"\b2 names.*\b3 columns"),
        ("Results", {"header": False}, "line 1,.*'Results'"),
    ],
)
def test_every_line_is_a_row_or_the_header_or_is_counted(rng, caplog, top, options, outcome):
    caplog.set_level("INFO")
    text = lines(top, lambda _: ",".join(f"{x:.2f}" for x in rng.normal(size=3)), 30)
    Path("a.csv").write_text(text + "\n  \n,,\n")
    if isinstance(outcome, str):
        with pytest.raises(rbmcli.DataError, match=outcome):
            rbmcli.read("a.csv", **options)
        return
    dataset = rbmcli.read("a.csv", **options)
    assert (len(dataset), dataset.table.names[0]) == outcome
    skipped = sum(map(int, re.findall(r"(\d+) \w+ rows? skipped", caplog.text)))
    assert len(dataset) + dataset.dialect.has_header + skipped == text.count("\n") + 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1.5,1\n.,2\n2.5,.\n4,7\n", [[1.5, 1], [np.nan, 2], [2.5, np.nan], [4, 7]]),
        ("x;y\n1,5;1\n . ;2\n2,5;.\n4;7\n", [[1.5, 1], [np.nan, 2], [2.5, np.nan], [4, 7]]),
        (".,1\n1.5,2\n2.5,.\n4,7\n", [[np.nan, 1], [1.5, 2], [2.5, np.nan], [4, 7]]),
    ],
)
def test_a_dot_among_numbers_is_a_missing_value(text, expected):
    Path("a.csv").write_text(text)
    assert_array_equal(rbmcli.read("a.csv").values, expected)


def test_a_dot_is_a_value_among_text_or_if_other_tokens_are_given():
    assert values_of(lines("x,strand", lambda n: f"{n},{'+-.'[n % 3]}"))["strand"][2] == "."
    with pytest.raises(rbmcli.DataError, match=r"row 1, column x, has '\.'"):
        values_of(lines("x", lambda n: n / 4 or "."), missing="NA")


@pytest.mark.parametrize(
    ("letters", "expected"), [("YNYNyn", "NY"), ("mfmfMF", "fm"), ("AaBb", "ABab")]
)
def test_letter_case_distinguishes_codes_but_not_yes_and_no(letters, expected):
    values_of(lines("x,answer", lambda n: f"{n / 4},{letters[n % len(letters)]}"))
    dataset = rbmcli.read("a.csv")
    assert "".join(dataset.schema.columns[0].categories) == expected
    assert not dataset.has_missing


def test_nul_padding_does_not_create_a_category():
    values_of(lines("x,city", lambda n: f"{n / 4},{('Bonn', 'Graz')[n % 2]}") + "1,Bonn\0\n")
    assert rbmcli.read("a.csv").schema.columns[0].categories == ("Bonn", "Graz")


def test_a_delimiter_after_each_row_shifts_no_name():
    assert values_of("a,b,c\n1,2,3,\n4,6,5,\n7,9,9,\n")["a"] == [1, 4, 7]


@pytest.mark.slow
@pytest.mark.parametrize("line", ["0 1 1 0", "0110", "0\t1\t1\t0"])
def test_bits_are_read_under_any_name_and_written_back_alike(line):
    other = line.translate(str.maketrans("01", "10"))
    Path("a.bits").write_text(f"{line}\n{other}\n" * 30 + f"{line[:-1]}?\n")
    assert_array_equal(rbmcli.read("a.bits").values[:2], [[0, 1, 1, 0], [1, 0, 0, 1]])
    rbmcli.impute(rbmcli.train("a.bits", hidden=4), "a.bits", "filled.txt")
    assert Path("filled.txt").read_text() == f"{line}\n{other}\n" * 30 + f"{line}\n"


def test_a_transposed_table_is_remembered_for_files_of_its_shape(rng):
    rows = [["", "a", "b"], *([f"s{n}", *rng.normal(size=2).round(2)] for n in range(30))]
    write("rows.csv", rows)
    write("columns.csv", zip(*rows, strict=True))
    model = rbmcli.train("columns.csv", transpose=True, epochs=1)
    assert model.codec.schema.header == ("a", "b")
    assert_array_equal(rbmcli.transform(model, "columns.csv"), rbmcli.transform(model, "rows.csv"))


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("a.tsv", "Smith, J\tBonn, DE\n" * 9, ["Smith, J", "Bonn, DE"]),
        ("a.csv", "score;name\n" + "60,5;Smith, J\n61,5;Doe, A\n" * 5, [60.5, "Smith, J"]),
        ("a.txt", "a b\n" + "1,5 10,25\n2,5 9,5\n" * 5, [1.5, 10.25]),
        ("a.csv", "a, b\n" + '5" nail, "x, ""y"", z"\n' * 5, ['5" nail', 'x, "y", z']),
        ("a.csv", ",0,1,2\n" + "".join(f"{n},1,0,1\n" for n in range(12)), [0, 1, 0, 1]),
        ("a.csv", "0,1,2\n" + "1,0,1\n0,1,1\n" * 6, [1, 0, 1]),
        ("a.csv", "id,,,y\na,b,c,d\n" + "e,f,g,h\n" * 9, list("abcd")),
        ("a.txt", "10\n11\n11\n10\n", [10]),
    ],
)
def test_the_first_row_of_cells(name, text, first):
    Path(name).write_text(text)
    assert [column[0].as_py() for column in open_source(name, {}).columns.values()] == first


def test_a_column_of_text_stays_text_when_a_few_rows_look_like_numbers():
    train = lines("code,x", lambda n: f"{('$5', '$10', 'free')[n % 3]},{n % 3 * 9 + n / 50}")
    assert filled(train, "code,x\n$10,9.2\n,0.3\n") == "code,x\n$10,9.2\n$5,0.3\n"


def test_a_mark_in_a_column_that_is_left_out_survives_in_typed_output():
    text = lines("id,x,note", lambda n: f"{n},{n % 7},{'NA' if n % 2 else f'word{n}'}")
    Path("a.csv").write_text(text)
    rbmcli.impute(rbmcli.train("a.csv", missing="0,NA", epochs=1), "a.csv", "b.parquet", steps=5)
    written = parquet.read_table("b.parquet").to_pydict()
    assert (written["id"][0], written["note"][1], min(written["x"])) == (0, "NA", 1)


def test_a_square_array_for_a_transposed_model_gets_a_question(rng):
    model = rbmcli.train(rng.integers(0, 2, (6, 50)), transpose=True, epochs=1, algorithm="cd")
    with pytest.raises(rbmcli.DataError, match=r"6x6.*`transpose="):
        rbmcli.transform(model, np.eye(6))
