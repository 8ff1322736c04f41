"""Tell identifiers and day counts from amounts, in a column of numbers.

The values decide where they can. A five-digit customer number and a salary can have the very same
values. There the column's name decides, or else whether it goes with any other column.
"""

import re

import numpy as np

from gpuants.data.cells.sheet import DATES

IDS = "IDs or codes"
NARROW_BAND = "in a narrow band like serial numbers, and linked to no other column"
EVEN_SPREAD = "distinct and evenly spread like IDs, and linked to no other column"
# These patterns match a name as `_words` writes it.
_ID_NAME = re.compile(
    r"(^| )(id|code|zip|zipcode|postcode|plz|sku|ean|код|номер)$| (key|no|nr|#)$|"
    r"^(id|código|codigo|codice|kod|код|№)( |$)|^(unnamed( \d+)+|level 0)$|"
    r"^(user|cust|customer|client|order|invoice|product|item|acct|account|emp)(id|no)$|"
    r"(编号|序号|代码|番号|번호)$"
)
# These name an identifier only over distinct values: NO is also a gas, and key a musical one.
_INDEX_NAME = re.compile(r"index|row|key|no|nr|#")
# These can also head a count, as in "passenger number".
_NUMBER_NAME = re.compile(
    r"(num|number|nummer|nbr|nr|numero|ref|phone|telefon|号)$|"
    r"^(customer|client|invoice|order|account|member|kunde|cliente|клиент)$"
)
_NUMBER_PREFIX = re.compile(r"(n[uú]m[eé]ro|nummer|numer|nomor|nr|no|cod|číslo|номер) ")
_AMOUNT_NAME = re.compile(
    r"(^| )(x|y|z|pop|pay|gdp|net|gross|sum|total|count|value|area|rent|costs?|prix|usd|eur|of|"
    r"age|cap|bytes|steps|miles|mileage|km|hz|distance|weight|volume|duration|"
    r"\d{4})( |$)|salar|salair|stipendi|wage|income|price|revenue|sales|amount|balance|spend|"
    r"budget|popul|habitan|easting|northing|coord|gehalt|lohn|preis|umsatz|betrag|einwohner|"
    r"bevölk|precio|preço|prezzo|ingreso|import[eo]|montant|pobla|paid|^num \w+s$|"
    r"зарплат|доход|цена|сумма|выручк|населен|工资|收入|价格|金额|人口"
)
_DATE_NAME = re.compile(r"date|datetime|timestamp|дата|日期")
_DATE_WORD = re.compile(
    r"(^| )(?<!to )(date|dt|datetime|timestamp|ts|fecha|дата)( |$)| at$|datum|日期|日付"
)
# A spreadsheet's days, and Unix's seconds, milliseconds and so on, from about 1950 to 2100.
_DAY_COUNTS, _SECOND_COUNTS = (18_000, 73_000), (1e8, 5e18)
_RECENT_DAY_COUNTS = (32_874, 51_136)  # 1990 to 2040.

_MIN_ROWS, _MIN_ROWS_FOR_SHAPE = 20, 100  # To judge a range, and a distribution.
_MIN_COUNTED_ROWS = 5
_MIN_SHARE_COUNTING = 0.8
_MAX_PERIOD, _MIN_CYCLES = 366, 3
_NEIGHBOURS_PER_TIE = 20
_MIN_TIES_TO_MISS = 7  # Where chance gives so many, it gives none once in 1,000 times.
_TIE_DEVIATIONS = 4
_SERIAL_DIGITS, _LONG_DIGITS, _KEY_DIGITS = 5, 8, 9
_NARROW = 1.15  # The highest serial number over the lowest.
_MAX_FLAT_KURTOSIS = 2.1  # It is 1.8 for an even spread, and 3 for a bell.
_KOLMOGOROV_LIMIT = 1.95  # A uniform sample exceeds it once in 1,000 times.
_MIN_TREND_STEP, _MAX_TREND_ROWS = 100, 1000


def is_date_count(name: str, values: np.ndarray) -> bool:
    """Say whether a column is named like a date, and holds counts of days or seconds."""
    words = _words(name)
    if _DATE_NAME.fullmatch(words):
        return True
    is_named = _DATE_WORD.search(words) is not None
    return is_named and (_within(values, _DAY_COUNTS) or _within(values, _SECOND_COUNTS))


def is_text_id(name: str) -> bool:
    """Say whether a text column is named like an ID. A code, such as a country's, is a category."""
    return "id" in _words(name).split()


def identifier_kind(name: str, values: np.ndarray, sample: list[str]) -> str:
    """Say what kind of identifier these whole numbers are; "" if they are amounts.

    `sample` has some of them as they were typed. NARROW_BAND and EVEN_SPREAD could be amounts too.
    """
    words = _words(name)
    if any(re.fullmatch(r"0\d+", cell) for cell in sample):
        return IDS
    if _ID_NAME.search(words) and values.max() > 1:
        return IDS
    is_amount = _AMOUNT_NAME.search(words) is not None
    if _counts_rows(values) and not _is_cycle(values):
        return "running IDs"
    # Nobody writes an identifier with a unit, a minus sign, cents or thousands marks.
    if not all(re.fullmatch(r"\+?\d+(\.0)?", cell) for cell in sample):
        return ""
    ordered = np.sort(values)
    if _INDEX_NAME.fullmatch(words) and np.diff(ordered).all():
        return IDS
    is_named = _NUMBER_NAME.search(words) or (_NUMBER_PREFIX.match(words) and not is_amount)
    if is_named and _could_be_numbering(ordered):
        return IDS
    is_rounded = 2 * sum(float(cell) % 10 == 0 for cell in sample) > len(sample)
    kind = "" if is_amount or is_rounded else _kind_by_values(values, ordered)
    return DATES if kind == IDS and _within(values, _RECENT_DAY_COUNTS) else kind


def _could_be_numbering(ordered: np.ndarray) -> bool:
    """Say whether sorted values are long numbers of one width, or distinct and evenly spread."""
    shortest, longest = _digits(ordered[0]), _digits(ordered[-1])
    if shortest == longest >= _SERIAL_DIGITS:
        return True
    return longest >= _SERIAL_DIGITS - 1 and bool(np.diff(ordered).all()) and _is_uniform(ordered)


def _kind_by_values(values: np.ndarray, ordered: np.ndarray) -> str:
    """Say what the values alone show them to be; "" if they seem to be measured."""
    gaps, digits = np.diff(ordered), _digits(ordered[-1])
    # Among measurements, ties are at least half as common as neighbours that differ by one.
    if np.sum(gaps == 1) >= _NEIGHBOURS_PER_TIE * (1 + np.sum(gaps == 0)):
        return IDS
    if len(values) < _MIN_ROWS or digits < _SERIAL_DIGITS or _is_trend(values):
        return ""
    has_one_width = _digits(ordered[0]) == digits
    if has_one_width and digits >= _KEY_DIGITS:
        return IDS
    # Serial numbers start far from zero and fill a narrow band, in order or evenly.
    is_narrow = has_one_width and ordered[-1] < _NARROW * ordered[0]
    if is_narrow and (digits >= _LONG_DIGITS or np.array_equal(values, ordered)):
        return IDS
    if not _is_even(ordered):
        return ""
    if is_narrow and _within(values, _RECENT_DAY_COUNTS):
        return DATES
    # Amounts tie as often as chance has it. An ID never does, or else far more often.
    ties, width = np.sum(gaps == 0), np.ptp(ordered) + 1
    by_chance = len(values) + width * np.expm1(-len(values) / width)
    if not ties:
        return IDS if by_chance >= _MIN_TIES_TO_MISS else NARROW_BAND if is_narrow else EVEN_SPREAD
    is_chance = ties <= by_chance + _TIE_DEVIATIONS * np.sqrt(by_chance)
    return NARROW_BAND if is_narrow and not is_chance else ""


def _is_even(ordered: np.ndarray) -> bool:
    """Say whether there are enough values to tell that their spread is even, and no bell."""
    if len(ordered) < _MIN_ROWS_FOR_SHAPE or not _is_uniform(ordered):
        return False
    squares = ((ordered - ordered.mean()) / np.ptp(ordered)) ** 2
    return bool(np.mean(squares**2) < _MAX_FLAT_KURTOSIS * squares.mean() ** 2)


def _digits(value: float) -> int:
    return len(f"{value:.0f}")


def _words(name: str) -> str:
    """Write CustomerID, customer_id and "Customer ID:" alike, as "customer id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("(?i)n[°º]", " nr ", name))
    return " ".join(re.findall(r"[^\W_]+|[#№]", spaced.lower()))


def _within(values: np.ndarray, limits: tuple[float, float]) -> bool:
    return limits[0] <= values.min() and values.max() <= limits[1]


def _counts_rows(values: np.ndarray) -> bool:
    """Say whether the values run 1, 2, 3, with a few gaps or restarts, or all in another order."""
    if len(values) < _MIN_COUNTED_ROWS:
        return False
    if np.mean(np.diff(values) == 1) >= _MIN_SHARE_COUNTING:
        return True
    fills_range = len(values) >= 2 * _MIN_COUNTED_ROWS and np.ptp(values) == len(values) - 1
    return fills_range and len(np.unique(values)) == len(values)


def _is_cycle(values: np.ndarray) -> bool:
    """Say whether small values come round again and again, as hours or the days of a year do."""
    return values.max() <= _MAX_PERIOD and len(values) >= _MIN_CYCLES * (np.ptp(values) + 1)


def _is_uniform(ordered: np.ndarray) -> bool:
    """Say whether sorted values pass Kolmogorov's test of an even spread over their range."""
    distances = np.abs(ordered - np.linspace(ordered[0], ordered[-1], len(ordered)))
    return distances.max() < np.ptp(ordered) * _KOLMOGOROV_LIMIT / np.sqrt(len(ordered))


def _is_trend(values: np.ndarray) -> bool:
    """Say whether each step is large and near the last one, as in a population year by year."""
    first = values[:_MAX_TREND_ROWS]
    step, change = (np.median(np.abs(np.diff(first, order))) for order in (1, 2))
    return step >= _MIN_TREND_STEP and 0 < change < step / 2
