"""Rejects, by name, the formats that have no reader and could be mistaken for a table."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from ..errors import DataError
from .opening import open_bytes, reading, suffix

TABLE_OVERRIDE_HINT = "If it is a delimited table, pass `delimiter`."

_SIGNATURE_BYTE_COUNT = 4096


class _Format(NamedTuple):
    description: str
    extensions: str
    """Separated by spaces."""
    signature: bytes | None
    """A regular expression that matches at the start of the file, after any gzip decompression."""
    remedy: str


_EXPORT = "Export the data as CSV or Parquet"
_GENOTYPES = "Convert the genotypes to a .npy or CSV matrix with a row for each sample"
_ALIGN = "Save an alignment of the sequences as FASTA"
_MATRIX = "Save the matrix as .npy or .mat, or pass it from Python as a SciPy sparse matrix"
_EXTRACT = "Extract it first; only gzip is decompressed automatically"

_JSON_OBJECT = rb'[\s\[]*\{\s*"[^"\n]*"\s*:'
_JSON_SCALAR = rb'(-?\d[-+\d.eE]*|"[^"\n]*"|true|false|null|NaN)'
_JSON_MATRIX = rb"\s*\[(\s*\[)+\s*" + _JSON_SCALAR + rb"\s*(,|(\]\s*)+,\s*\[)"
_JSON_VECTOR = rb"\s*\[[-\d.\s]+,[-\d.,\s]+\]\s*?(\n|$)"
_JSON = b"|".join([_JSON_OBJECT, _JSON_MATRIX, _JSON_VECTOR])
_COMMENT_LINES = rb"(\s*[%#].*\n)*+\s*"
_LIBSVM_LABEL = rb"[-+\d.,e]+( qid:\d+)?"
_LIBSVM_FEATURE = rb"( \d+:[-+\d.e]+(?!\S))"
_CLOCK_TIME = rb"( \d+:[0-5]\d(\.\d+)?(?!\S))"
# At least two features, of which at least one is not a time such as 1:20.
_LIBSVM_FEATURES = rb"(?=%b{2})%b*+%b" % (_LIBSVM_FEATURE, _CLOCK_TIME, _LIBSVM_FEATURE)

_FORMATS = (
    _Format("a VCF file", ".vcf", rb"##fileformat=VCF|#CHROM\tPOS\tID\tREF", _GENOTYPES),
    _Format("a BCF file", ".bcf", rb"BCF[\x02\x04]", _GENOTYPES),
    _Format("a PLINK file", ".ped .tped .bim .fam .pgen .pvar", rb"\x6c\x1b[\0-\x11]", _GENOTYPES),
    _Format("a BED file (PLINK genotypes or genomic intervals)", ".bed", None, _GENOTYPES),
    _Format("a BGEN file", ".bgen", None, _GENOTYPES),
    _Format("a SAM file", ".sam", rb"@(HD\tVN|SQ\tSN):", _ALIGN),
    _Format("a BAM or CRAM file", ".bam .cram", rb"BAM\x01|CRAM[\x01-\x04]", _ALIGN),
    _Format("a FASTQ file", ".fastq .fq", rb"@(.*?)\r?\n[A-Za-z.]+\r?\n\+\1?\r?\n", _ALIGN),
    _Format("a GFF or GTF file", ".gff .gff3 .gtf", rb"##gff-version", _EXPORT),
    _Format("a GenBank file", ".gb .gbk", rb"LOCUS {7}\S.*\d (bp|aa)\s", _ALIGN),
    _Format("a PDB or mmCIF structure", ".pdb .cif", None, _ALIGN),
    _Format("a Matrix Market file", ".mtx", rb"%%MatrixMarket", _MATRIX),
    _Format(
        "a libsvm file",
        ".libsvm .svm .svmlight",
        _COMMENT_LINES + _LIBSVM_LABEL + _LIBSVM_FEATURES,
        _MATRIX,
    ),
    _Format("an ARFF file", ".arff", _COMMENT_LINES + rb"(?i:@relation)\s", _EXPORT),
    _Format("a JSON file", ".json .jsonl .ndjson", _JSON, _EXPORT),
    _Format("a YAML file", ".yaml .yml", None, _EXPORT),
    _Format(
        "an HTML page",
        ".html .htm",
        rb"(?i)\s*<(!doctype html|html|table)[\s>]",
        "If it is a failed download, download the raw file; otherwise export its table as CSV",
    ),
    _Format("an XML file", ".xml", rb"\s*<(\?xml|!--|!DOCTYPE)\s", _EXPORT),
    _Format("a PDF document", ".pdf", rb"%PDF-\d\.\d\s", _EXPORT),
    _Format("an SQLite database", ".sqlite .sqlite3", rb"SQLite format 3\0", _EXPORT),
    _Format("an SQL script", ".sql", None, _EXPORT),
    _Format("an R data file (RDS or RData)", ".rds .rda .rdata", rb"RD[XA]\d\n|X\n\0\0", _EXPORT),
    _Format("a SAS file", ".sas7bdat .xpt", rb"HEADER RECORD\*{7}LIB", _EXPORT),
    _Format("a Stata file", ".dta", rb"<stata_dta>", _EXPORT),
    _Format("an SPSS file", ".sav .zsav .por", rb"\$FL[23]@", _EXPORT),
    _Format("an Arrow or Feather file", ".arrow .feather", rb"ARROW1\0", _EXPORT),
    _Format("an Avro or ORC file", ".avro .orc", rb"Obj\x01", _EXPORT),
    _Format("a NetCDF file", ".nc", rb"CDF[\x01\x02\x05]", _EXPORT),
    _Format("an AnnData or Loom file", ".h5ad .loom", None, _MATRIX),
    _Format("a PyTorch or safetensors file", ".pt .pth .safetensors", None, "Save it as .npy"),
    _Format("a ZIP archive", ".zip", rb"PK\x03\x04", _EXTRACT),
    _Format("a tar archive", ".tar .tgz", rb"(?s).{257}ustar[\0 ][0 ][0\0]", _EXTRACT),
    _Format("a 7z or RAR archive", ".7z .rar", None, _EXTRACT),
    _Format("a bzip2, xz or Zstandard file", ".bz2 .xz .zst", rb"BZh\d1AY|\xfd7zXZ", _EXTRACT),
    _Format(
        "a Git LFS pointer",
        "",
        rb"version https://git-lfs\.",
        "Run git lfs pull to download the data",
    ),
)


def reject_unsupported_format(path: Path, has_delimiter: bool) -> None:
    """Raise `DataError` if the first bytes of `path`, or else its extension, name such a format.

    `has_delimiter` is whether the option `delimiter` is given, which declares a text file a table.
    """
    with reading(path, "data"), open_bytes(path) as file:
        start = file.read(_SIGNATURE_BYTE_COUNT).removeprefix(codecs.BOM_UTF8)
    is_text = b"\0" not in start
    if is_text and has_delimiter:
        return
    extension = suffix(path)
    matches = [entry for entry in _FORMATS if entry.signature and re.match(entry.signature, start)]
    matches += [entry for entry in _FORMATS if extension in entry.extensions.split()]
    if matches:
        message = (
            f"{path} is {matches[0].description}, which is not supported. {matches[0].remedy}."
        )
        raise DataError(f"{message} {TABLE_OVERRIDE_HINT}" if is_text else message)
