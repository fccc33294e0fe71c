"""A time zone's offsets, for whole arrays of times."""

from datetime import tzinfo

import numpy as np

from tradewarden.core.clock import DAY, HOUR, to_datetime
from tradewarden.market.calendar import LAST_DAY, Ints, day_number


def utc_offsets(moments: Ints, zone: tzinfo) -> Ints:
    """Seconds ahead of UTC at noon UTC of each date; no exchange trades while its clocks change."""
    days = (moments // DAY).clip(0, day_number(LAST_DAY))
    first, last = int(days.min()), int(days.max())
    hours = [to_datetime(day * DAY + 12 * HOUR, zone).hour - 12 for day in range(first, last + 1)]
    offsets: Ints = np.array(hours, dtype=np.int64)[days - first] * HOUR
    return offsets
