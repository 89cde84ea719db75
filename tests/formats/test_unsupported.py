"""A format that has no reader is rejected by name, and is never read as a table."""

import gzip
import io
import tarfile
from pathlib import Path

import pytest

import rbmcli

VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\n1\t10\ta\tA\tC\n1\t25\tb\tA\tG\n1\t70\tc\tC\tG\n"
TEXT_BY_FORMAT = {
    "VCF": VCF,
    "SAM": "@HD\tVN:1.6\nr1\t0\tchr1\t7\n",
    "GFF": "##gff-version 3\nchr1\t.\tgene\t1\t9\n",
    "FASTQ": "@r1\nACGT\n+\nIIII\n",
    "JSON": '[\n  {"a": 1, "b": 2},\n  {"a": 3, "b": 4}\n]',
    "XML": '<?xml version="1.0"?>\n<rows/>',
    "HTML": "<!DOCTYPE html>\n<html></html>",
    "Matrix Market": "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 0.5\n",
    "ARFF": "% A comment\n\n@RELATION iris\n@DATA\n1,2\n",
    "libsvm": "+1 3:1 11:1 14:1\n-1 5:1 7:1 14:1\n",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\nsize 9\n",
}


def make_tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return buffer.getvalue()


@pytest.mark.parametrize("format_name", TEXT_BY_FORMAT)
def test_a_text_format_is_detected_by_its_content(format_name):
    Path("data.csv.gz").write_bytes(gzip.compress(TEXT_BY_FORMAT[format_name].encode()))
    with pytest.raises(rbmcli.DataError, match=f"is an? {format_name} .*not supported"):
        rbmcli.read("data.csv.gz")


@pytest.mark.parametrize(
    ("file_name", "content", "format_name"),
    [
        ("a", gzip.compress(b"BCF\x02\x02\0"), "BCF"),
        ("a.bed", b"\x6c\x1b\x01\xff", "PLINK"),
        ("a.ped", b"f1 p1 0 0 1 1 A A\n", "PLINK"),
        ("a.db", b"SQLite format 3\0", "SQLite"),
        ("a", gzip.compress(b"X\n\0\0\0\3"), "RDS"),
        ("a.SAS7BDAT", bytes(32), "SAS"),
        ("a", b"<stata_dta><header>", "Stata"),
        ("a", b"$FL2@(#) SPSS DATA FILE", "SPSS"),
        ("a.csv", make_tar(), "tar"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_detected_by_signature_or_extension(file_name, content, format_name):
    Path(file_name).write_bytes(content)
    with pytest.raises(rbmcli.DataError, match=format_name):
        rbmcli.read(file_name)


@pytest.mark.parametrize(
    "header",
    [
        "[1],[2]",
        "{a},{b}",
        "<5,>5",
        "@id,@type",
        "X,PK",
        "BCF,BAM",
        "[[x]],b",
        "[[1]],b",
        "%PDF-share,b",
    ],
)
def test_a_header_that_resembles_a_signature_is_a_header(header):
    Path("a.csv").write_text(f"{header}\n1.5,2\n2.5,4\n4,7\n")
    assert rbmcli.read("a.csv").table.names == header.split(",")


@pytest.mark.parametrize(
    ("text", "column_count"),
    [
        ("0 0:10 1:20\n1 0:11 1:21\n2 0:12 1:22\n", 3),
        ("clustal score\n0 0\n1 7\n2 14\n", 2),
        ("LOCUS       A1\nL0          0\nL1          1\n", 2),
        ("@user\nalice\n+bob\nalice\n", 1),
        ("1 2\n0 watermelons\n1 strawberries\n2 watermelons\n", 2),
    ],
)
def test_rows_that_resemble_a_signature_are_a_table(text, column_count):
    Path("a.txt").write_text(text)
    assert len(rbmcli.read("a.txt").table.names) == column_count


@pytest.mark.parametrize(
    ("text", "format_name"),
    [
        ("[\n [0, 1],\n [1, 0]\n]", "JSON"),
        ("[[0], [1]]", "JSON"),
        ("%PDF-1.7\n1 0 obj\n", "PDF"),
        ("1 1:14.23 2:1.71\n", "libsvm"),
        ("2 10\na ACGTACGTAC\nb ACGTACGTAC\n", "PHYLIP"),
    ],
)
def test_the_error_for_a_text_format_names_the_override(rbm, text, format_name):
    Path("a.txt").write_text(text)
    message = rbm.fails("train a.txt", error=rbmcli.DataError)
    assert format_name in message
    assert "--delimiter" in message


def test_an_explicit_delimiter_reads_the_file_as_a_table():
    Path("a.vcf").write_text(VCF)
    assert rbmcli.read("a.vcf", delimiter="tab").table.values["POS"].to_pylist() == [10, 25, 70]
