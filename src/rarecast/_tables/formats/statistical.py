"""The files of SAS, Stata and SPSS, read by pyreadstat."""

import codecs
import re
from collections.abc import Sequence
from zlib import crc32

import polars as pl

from rarecast._core.errors import DataError
from rarecast._findings.files import LABELLED_CODES
from rarecast._tables.formats.source import Source, whole_file
from rarecast._tables.formats.stored import StoredFile, imported
from rarecast._tables.names import listed
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.cells import missing_numbers
from rarecast._tables.parsing.numbers import read_number
from rarecast._tables.parsing.spelling import as_text

# Each format's first bytes, its name, and its reader in pyreadstat.
_READERS = {
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS transport", "read_xport"),
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\0": ("Stata", "read_dta"),
    rb"\$FL[23]@": ("SPSS", "read_sav"),
    rb"(?s).{40}ASCII SPSS PORT FILE": ("SPSS portable", "read_por"),
}
# Only its display format says that a number is a date, and what it counts. pyreadstat knows few of
# the formats, and drops the days of a duration. The first pattern that matches applies.
_COUNTS = {
    "SAS": {
        "seconds": r"DATETIME|DATEAMPM|MDYAMPM|NLDATM\w*|[A-Z]{3}DFDT|(B|E|IS)8601(D[NTXZ]|LX)"
        "|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)",
        "days": r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MON(NAME|TH|YY)|NENGO|MINGUO|QTRR?|YEAR|YYMON"
        r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|WEEK(DAY|DAT[EX]|[UVW])|WORDDAT[EX]"
        r"|NLDATE\w*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(B|E|IS)8601DA|HDATE|HEBDATE",
        "clock": r"TIME|TIMEAMPM|TOD|HHMM|HOUR|NLTIM\w*|(B|E|IS)8601(T[MXZ]|LZ)",
    },
    "SPSS": {
        "seconds": "[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR",
        "clock": "TIME",
        "duration": "[DM]TIME",
    },
    "Stata": {
        "millisecond clock": r"%-?t[cC](HH|Hh|hH|hh|MM|mm|SS|ss|\.s+|[aA]\.?[mM]|[:._ ])+",
        "milliseconds": "%-?t[cC].*",
        "days": "%-?t?d.*",
        **{unit: f"%-?t{unit[0]}.*" for unit in ("weeks", "months", "quarters", "half-years")},
    },
}
_BAD_TEXT = re.compile("character set|requested encoding")  # pyreadstat's errors have one class
_MAX_LABELS = 200  # value labels kept for each column, to compare with a later file's
_PER_YEAR = {"weeks": 52, "months": 12, "quarters": 4, "half-years": 2}
_LONGEST_SECONDS = 3e8  # the longest duration in a clock's format: about ten years
_MEMBER = b"HEADER RECORD*******MEMB"
_MICROSECONDS = {"milliseconds": 1e3, "days": 86_400e6}  # other units count seconds
_DAYS_TO_1970 = {"SAS": 3653, "Stata": 3653, "SPSS": 141_428}  # from 1960, and 14 October 1582


def open_statistical(file: StoredFile, options: ReadOptions) -> Source | None:
    """Load a SAS, Stata or SPSS file. Return None if it is none of those."""
    found = (entry for start, entry in _READERS.items() if re.match(start, file.start))
    kind, reader = next(found, ("", ""))
    if not kind:
        return None
    read = getattr(imported("pyreadstat", "stats", f"{file.name} is a {kind} file"), reader)
    encoding, missing = options.encoding, missing_numbers(options.missing_spellings)
    stated = {} if reader == "read_por" else {"encoding": encoding and _iconv_name(encoding)}
    with (file := file.on_disk()).reading(f"{kind} file"):
        if reader == "read_xport" and file.size % 80:
            raise EOFError("it ends within a record")
        if reader == "read_xport" and sum(b.count(_MEMBER) for b in file.blocks(80 * 2**16)) > 1:
            raise DataError(f"{file.name} holds several data sets. Save each in a file of its own.")
        try:
            frame, about = read(
                file.path, disable_datetime_conversion=True, output_format="polars", **stated
            )
        except Exception as error:
            if not (isinstance(error, UnicodeError) or _BAD_TEXT.search(str(error))):
                raise
            raise DataError(
                f"{file.name} is a {kind} file whose text is in another encoding ({error}). "
                "Name it with encoding (--encoding)."
            ) from None
    singles = [name for name, stored in about.readstat_variable_types.items() if stored == "float"]
    frame = pl.DataFrame([c.cast(pl.Float32) if c.name in singles else c for c in frame])
    formats, program = about.original_variable_types, kind.split()[0]
    columns = [
        (c.name, _as_shown(c.alias(""), formats.get(c.name), program, missing)) for c in frame
    ]
    source = whole_file(file.name, columns, kind)
    source.file_options = tuple(stated)
    if labelled := about.variable_value_labels:
        source.labels = {
            name: tuple((crc32(str(label).encode()), str(as_text(code))) for code, label in pairs)
            for name, by_code in labelled.items()
            if (pairs := list(by_code.items())[:_MAX_LABELS])
        }
        source.labelled_as_numbers = frozenset(filter(lambda n: _clash(labelled[n]), labelled))
        source.findings.append(LABELLED_CODES(file=file.name, names=listed(labelled)))
    return source


def _clash(by_code: dict[float | str, str]) -> bool:
    """Say whether the labels are numbers, but not their codes, as where 0, 1 stand for 1, 2."""
    numbers = {code: read_number(str(label), ".") for code, label in by_code.items()}
    return None not in numbers.values() and any(
        number != code and number in numbers for code, number in numbers.items()
    )


def _iconv_name(encoding: str) -> str:
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    return "macintosh" if name == "mac-roman" else name.replace("_", "-").replace("2022-", "2022")


def _as_shown(
    values: pl.Series, shown: str | None, program: str, missing: Sequence[float]
) -> pl.Series:
    """Return numbers as the dates, times or durations that their display format makes them."""
    name = (shown or "") if program == "Stata" else re.sub(r"[0-9.]*$", "", shown or "").upper()
    unit = next((u for u, formats in _COUNTS[program].items() if re.fullmatch(formats, name)), None)
    if unit is None or values.dtype == pl.String:
        return values
    values = values.cast(pl.Float64)
    values = values.set(values.is_in(list(missing), nulls_equal=True), None) if missing else values
    if unit == "millisecond clock":
        values, unit = values / 1000, "clock"
    if unit == "clock" and (values > _LONGEST_SECONDS).any():  # the values are timestamps
        unit = "seconds"
    if per_year := _PER_YEAR.get(unit):
        year, part = 1960 + pl.lit(values) // per_year, (pl.lit(values) % per_year).cast(pl.Int64)
        if unit == "weeks":  # Stata's weeks start on 1 January, whatever weekday that is
            return pl.select(pl.date(year, 1, 1) + pl.duration(weeks=part)).to_series()
        return pl.select(pl.date(year, 1 + part * (12 // per_year), 1)).to_series()
    ticks = (values * _MICROSECONDS.get(unit, 1e6)).round().cast(pl.Int64, strict=False)
    if unit == "clock" and ticks.is_between(0, 86_400e6, closed="left").all():
        return (ticks * 1000).cast(pl.Time)
    if unit in ("clock", "duration"):
        return ticks.cast(pl.Duration("us"))
    moments = (ticks - _DAYS_TO_1970[program] * 86_400_000_000).cast(pl.Datetime("us"))
    is_daily = unit == "days" or (program == "SPSS" and name not in ("DATETIME", "YMDHMS"))
    return moments.cast(pl.Date) if is_daily else moments
