"""Number formatting: few digits, and a small rate is never rounded to zero."""

import math

from rarecast._metrics.catalogue import COUNTS, METRICS

UNDEFINED = "\N{EN DASH}"
_ROUNDING = 1e-12
PERIOD_NOUNS = {
    "1h": "hour",
    "1d": "day",
    "1w": "week",
    "1mo": "month",
    "1q": "quarter",
    "1y": "year",
}


def number(value: float, digits: int = 3) -> str:
    """Keep this many significant digits, and every digit before the point.

    >>> number(0.5), number(0.000123456), number(1234567.8), number(3e-9)
    ('0.500', '0.000123', '1,234,568', '3.00e-09')
    """
    if value == 0:
        return "0"
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits - 1}e}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def percent(fraction: float) -> str:
    """Show a fraction as a percentage that is 0% or 100% only when the fraction is.

    >>> percent(0.5), percent(0.0016), percent(0.99996), percent(1.0)
    ('50.0%', '0.16%', '99.996%', '100%')
    """
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    gap = min(abs(fraction), abs(1 - fraction) * 10)
    decimals = 1 if gap >= 0.1 else 2 if gap >= 0.001 else -1 - math.floor(math.log10(gap))
    return f"{fraction * 100:,.{min(decimals, 8)}f}%"


def points(difference: float) -> str:
    """Show a difference of two fractions in percentage points, without the unit.

    >>> points(0.123), points(-0.0016)
    ('12.3', '-0.16')
    """
    return percent(difference).removesuffix("%")


def count(value: float) -> str:
    """Show a number of rows, which sampling weights can make fractional."""
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else number(value)


def rough_count(value: float) -> str:
    """Show a count that may be an expected one.

    >>> rough_count(0.04), rough_count(3.0), rough_count(3.26), rough_count(1234.5678)
    ('0.0', '3', '3.3', '1,235')
    """
    return f"{value:,.0f}" if value == round(value) or value >= 10 else f"{value:.1f}"


def amount(value: float) -> str:
    """Show a cost or a multiple without trailing zeros."""
    text = number(value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def seconds(value: float) -> str:
    """Show a duration."""
    return f"{value:.2f} s" if value < 10 else f"{value:,.0f} s"


def metric_value(metric: str, value: float | None) -> str:
    """Show a value in the way that suits its metric."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if metric in COUNTS:
        return count(value)
    if METRICS[metric].family != "regression" and abs(value) < _ROUNDING:
        value = 0.0  # these have no unit, so such a value is rounding error
    if METRICS[metric].percent:
        return percent(value)
    if metric == "calibration_intercept":
        return f"{value:z.3f}"
    if METRICS[metric].range[1] == 1 and metric not in {"brier", "miscalibration", "ece"}:
        return f"{value:z.3f}" if abs(value) >= 0.01 or abs(value) < 1e-6 else number(value, 2)
    return number(value, 4 if metric in {"log_loss", "brier"} else 3)


def change(metric: str, difference: float) -> str:
    """Show a difference with its sign, unless it shows as zero. Percentages differ by points.

    >>> change("recall", 0.123), change("roc_auc", -0.02)
    ('+12.3 points', '-0.020')
    """
    text = metric_value(metric, difference)
    sign = "+" if difference > 0 and text.strip("0.%") else ""
    return sign + text.replace("%", " points")


def interval(metric: str, lower: float | None, upper: float | None) -> str:
    """Show an interval, or nothing where there is none."""
    if lower is None or upper is None:
        return ""
    return f"{metric_value(metric, lower)} to {metric_value(metric, upper)}"


def cut(threshold: float | None) -> str:
    """Show a threshold in the form that ``--threshold`` takes."""
    if threshold is None:
        return "by row"
    return "none" if math.isinf(threshold) else f"{threshold:.4g}"


def period_noun(length: str | None) -> str:
    """Return the everyday word for a period of this length, or else "period"."""
    return PERIOD_NOUNS.get(length or "", "period")
