"""When two pieces of text mean the same name, label or number.

Saved policies store labels and match them by these rules, so a rule may be widened but not undone.
"""

import re
import unicodedata
from decimal import Decimal

import polars as pl

Label = str | int | float | bool

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"]
# These are good labels, so they mean "missing" only among numbers.
MISSING_NUMBER = [*MISSING, "none", "-", "?", "."]
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA = r"\s*[-=+@＝＋－＠]"

_GUARD = re.compile(f"^'(?={FORMULA})")
_FULL_STOP = re.compile(r"(?<=[^\W\d_]{2})\.$")
_NUMBER = re.compile(r"[+-]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(e[+-]?[0-9]{1,2})?")
_TYPOGRAPHY = str.maketrans("‘’“”–—−", "''\"\"---", "\0\u200b\ufeff")


def trimmed(text: str) -> str:
    """Text without its padding, or the apostrophe that shields it in a spreadsheet."""
    return _GUARD.sub("", text.strip("\0\ufeff").strip()).strip()


def folded(text: str) -> str:
    """Text without its letter case, spacing and typography."""
    plain = unicodedata.normalize("NFKC", trimmed(text)).translate(_TYPOGRAPHY)
    return " ".join(plain.casefold().split())


def name_key(name: str) -> str:
    """What is left of a column's name however it is typed: `Next Obs` is `next_obs`."""
    return folded(name).replace(" ", "_")


def label_key(label: object) -> str | None:
    """What is left of a label however it is typed: 3, 3.0 and " 3" agree, as do True and "YES"."""
    text = "" if label is None else _FULL_STOP.sub("", folded(str(label)))
    if _NUMBER.fullmatch(text):
        digits = f"{Decimal(text):f}"
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return None if text in MISSING else TRUTH.get(text, text)


def own_labels(spellings: list[str]) -> list[Label]:
    """Labels in the type that they all share, so that a CSV gives what Parquet would."""
    if all(text.lower() in ("true", "false") for text in spellings):
        return [text.lower() == "true" for text in spellings]
    # A leading zero marks a code, which would not survive as a number.
    if all(_NUMBER.fullmatch(t.lower()) and not re.match(r"0\d", t) for t in spellings):
        numbers = [Decimal(text) for text in spellings]
        if all(n == int(n) and abs(n) < 2**63 for n in numbers):
            return [int(n) for n in numbers]
        if all(Decimal(str(float(n))) == n for n in numbers):
            return [float(n) for n in numbers]
    return list(spellings)


def plain_text(cells: pl.Series) -> pl.Series:
    """Text cells in lower case and plain characters, for reading as numbers, flags or dates."""
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.str.replace_all("[−–]", "-")


def numbers_with(mark: str, text: pl.Series) -> pl.Series:
    """Plain text read with this decimal mark and any usual grouping; null where it is no number."""
    other = "," if mark == "." else "."
    # Accountants write -5 as (5) or 5-.
    text = text.str.replace(r"^\((\d[\d., ']*)\)$|^(\d[\d., ']*)-$", "-${1}${2}")
    grouped = rf"^[+-]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d*)?$"
    digits = text.str.replace_all(f"[{other} ']", "").zip_with(
        text.str.contains(grouped).fill_null(False), text.str.replace(other, "?", literal=True)
    )
    return digits.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
