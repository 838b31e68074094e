"""Reports that come in batches, such as a monthly file, alone or among a steady flow.

Just after a batch no report is waiting, so a row's age then says what share of its events is known.
Between batches it does not. The labels are therefore read as they stood at the latest batch.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.time.delays import Reports

LONG_PAUSE = 8  # times the mean gap between reports
_CLOSE = 0.25  # of the mean gap between reports, or of the pause between batches
# Among a steady flow, a batch has this many reports, and this many times those of a usual run.
_MIN_SIZE, _STANDS_OUT = 10, 4
_OF_LARGEST = 0.2  # and this share of the largest run near it
_MIN_SHARE, _NEARLY_ALL = 0.1, 0.9  # of the reports: in several batches, or in a single one
_TRIMMED = 0.05  # of a run's reports at each end, which may be of the flow around it
_STRAYS = 2  # between long pauses, so few reports are no batch
# The batches have ended if over this share of the reports come this many pauses after the last.
_FEW, _OVERDUE = 0.02, 1.5


@dataclass(frozen=True)
class ReportBatches:
    """When the batches came, and how long a report waits for one."""

    times: tuple[float, ...] = ()  # rising; none if the reports flow steadily
    pause: float = 0.0
    wait: float = 0.0  # the mean over all the reports, of which some may flow steadily

    def known_before(self, moment: float) -> float:
        """Return the time before which the reports count, for the labels known before a moment."""
        if not self.times:
            return moment
        earlier = bisect_left(self.times, moment)
        return float(np.nextafter(self.times[earlier - 1], np.inf)) if earlier else -np.inf

    def counted_from(self, arrival: float) -> float:
        """Return when a report starts to count: at the next batch, if there is one."""
        return next((time for time in self.times if time >= arrival), arrival)

    def reports(self, times: Floats, arrivals: Floats, today: float) -> Reports:
        """Return the delays of these events. Any report counts as part of the next batch."""
        if not self.times:
            return Reports.exact(arrivals - times, today - times)
        bounds = np.array([-np.inf, *self.times])
        batch = bounds.searchsorted(arrivals)
        return Reports(bounds[batch - 1] - times, bounds[batch] - times, today - times)


NO_BATCHES = ReportBatches()


def find_batches(times: Floats, arrivals: Floats, are_expected: bool) -> ReportBatches:
    """Find runs of reports that stand out from a flow, or that long pauses separate.

    A batch that is missed does little harm, as its reports count as part of the next. A lone run is
    a batch only if it has nearly all the reports, or if batches ``are_expected``.
    """
    longest, arrivals = float((arrivals - times).max()), np.sort(arrivals)
    gap, rows_pause = np.ptp(arrivals) / len(arrivals), _usual_pause(times, longest)
    quiet = _usual_pause(arrivals, longest)
    has_pauses = quiet - rows_pause > LONG_PAUSE * gap
    link = _CLOSE * (quiet if has_pauses else gap)
    lasts = np.flatnonzero(np.diff(arrivals, append=np.inf) > link)
    sizes = np.diff(lasts, prepend=-1)
    trimmed = (_TRIMMED * sizes).astype(np.int64)
    ends = arrivals[lasts - trimmed]
    lengths = ends - arrivals[lasts - sizes + 1 + trimmed]
    large = np.flatnonzero(sizes >= max(_MIN_SIZE, _STANDS_OUT * float(np.median(sizes))))
    standing_out = large[_is_large(ends[large], sizes[large], longest)]
    for runs in (standing_out, np.flatnonzero(has_pauses & (sizes > _STRAYS))):
        if len(runs) < 2:
            continue
        pause, share = _usual_pause(ends[runs], np.inf), sizes[runs].sum() / len(arrivals)
        is_brief = np.median(lengths[runs]) <= _CLOSE * pause
        goes_on = np.mean(arrivals > ends[runs[-1]] + _OVERDUE * pause) <= _FEW
        if share >= _MIN_SHARE and is_brief and goes_on and pause <= _OVERDUE * longest:
            is_end = np.diff(ends[runs], append=np.inf) > _CLOSE * pause  # a batch may have parts
            wait = float(share * max(pause - rows_pause, 0) / 2)
            return ReportBatches(tuple(ends[runs[is_end]].tolist()), pause, wait)
    largest, least_share = sizes.argmax(), _MIN_SHARE if are_expected else _NEARLY_ALL
    if sizes[largest] >= max(_MIN_SIZE, least_share * len(arrivals)) and not lengths[largest]:
        is_recent = arrivals[-1] - ends[largest] <= longest
        return ReportBatches((float(ends[largest]),)) if is_recent else NO_BATCHES
    return NO_BATCHES


def _is_large(ends: Floats, sizes: Ints, reach: float) -> Bools:
    """Mark the runs that are not much smaller than any other within reach."""
    near = zip(
        ends.searchsorted(ends - reach), ends.searchsorted(ends + reach, "right"), strict=True
    )
    return np.asarray(sizes >= _OF_LARGEST * np.array([sizes[a:b].max() for a, b in near]))


def _usual_pause(times: Floats, longest: float) -> float:
    """Return the median length of the pause between these times in which a random moment falls."""
    pauses = np.sort(np.diff(np.sort(times))).clip(max=longest)
    elapsed = np.cumsum(pauses)
    return float(pauses[elapsed.searchsorted(elapsed[-1] / 2)])
