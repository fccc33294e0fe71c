"""The as-of view: every read of prices goes through it, and it shows only the past."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from msgspec import Struct

from tradewarden.core.clock import DAY, Clock
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import Calendar
from tradewarden.market.series import VOLUME, BarSeries, Dividend, Split, resample
from tradewarden.market.tape import NEVER, Bars, Tape

_CALM_BARS = 512  # how far `calm_until` looks

Loader = Callable[[list[str], int], Mapping[str, BarSeries]]


class Quote(Struct, frozen=True, gc=False):
    price: float
    time: int
    age_secs: int  # counted in market hours, so a close stays fresh overnight
    tradable: bool  # False for a close, at which no order can fill any more


class QuoteFeed(Protocol):
    def latest(self, symbol: str) -> tuple[float, int] | None:
        """The last traded price and its time, or None. Raises `DataError`.

        The answer may be reused for about a second.
        """


class MarketView:
    """Prices as of the clock. Without a feed, the last price is read from the bars."""

    def __init__(
        self,
        clock: Clock,
        calendar: Calendar,
        load: Loader,
        *,
        bar_seconds: int = DAY,
        feed: QuoteFeed | None = None,
        load_daily: Loader | None = None,
        growing: bool = False,
    ) -> None:
        """`load_daily` supplies daily bars where intraday ones hold only a part of the volume.

        A source that is `growing` gets new bars, so its last one is not the end of a symbol.
        """
        self.clock, self.calendar, self.bar_seconds = clock, calendar, bar_seconds
        self._load, self._load_daily, self._feed = load, load_daily, feed
        self._is_whole = feed is None and not growing
        self.symbols: tuple[str, ...] = ()  # the run's own, as last loaded
        self.version = 0  # grows whenever bars are loaded anew
        self.tapes: dict[str, Tape] = {}  # at the strategy's bar length; read through `tape`
        self._source_tapes: dict[str, Tape] = {}
        self._other_tapes: dict[tuple[str, int], Tape] = {}

    def set_bar_seconds(self, seconds: int) -> None:
        if seconds != self.bar_seconds:
            self.bar_seconds = seconds
            self._replace({})

    def reload(self, symbols: Iterable[str], bar_seconds: int | None = None) -> None:
        """Load `symbols` afresh. Any other symbol is loaded when it is next read."""
        self.set_bar_seconds(min(bar_seconds or self.bar_seconds, DAY))
        self.symbols = tuple(symbols)
        self._replace(self._load(list(self.symbols), self.bar_seconds))

    def _replace(self, loaded: Mapping[str, BarSeries]) -> None:
        self._source_tapes = {name: self._tape_of(series) for name, series in loaded.items()}
        self._other_tapes.clear()
        self.tapes.clear()
        self.version += 1
        for symbol in loaded:
            self.tape(symbol)

    @property
    def moment(self) -> tuple[int, int] | None:
        """No price changes while this stays the same. None with a feed, which may at any time."""
        return (self.clock.now, self.version) if self._feed is None else None

    def loaded(self) -> dict[str, BarSeries]:
        """The whole series in use, future included: for reports, never for decisions."""
        return {symbol: tape.series for symbol, tape in self._source_tapes.items()}

    def source_tape(self, symbol: str) -> Tape:
        """At the source's own bar length, moved to now."""
        tape = self._source_tapes.get(symbol)
        if tape is None:
            if symbol != (name := symbol.strip().upper()):
                return self.source_tape(name)
            series = self._load([symbol], self.bar_seconds)[symbol]
            tape = self._source_tapes[symbol] = self._tape_of(series)
        if tape.time is not (now := self.clock.now):
            tape.seek(now)
        return tape

    def tape(self, symbol: str, seconds: int | None = None) -> Tape:
        """At `seconds` a bar, by default the strategy's, moved to now."""
        if seconds is None or seconds == self.bar_seconds:
            tape = self.tapes.get(symbol)
            if tape is None:
                tape = self.tapes[symbol] = self._resampled(symbol, self.bar_seconds)
        else:
            tape = self._other_tapes.get((symbol, seconds))
            if tape is None:
                tape = self._other_tapes[symbol, seconds] = self._resampled(symbol, seconds)
        if tape.time is not (now := self.clock.now):
            tape.seek(now)
        return tape

    def history(self, symbol: str, length: int, seconds: int | None = None) -> Bars:
        """Up to `length` completed bars."""
        if length < 1 or length % 1:
            raise InputError(f"length must be a whole number of at least 1, not {length}")
        return self.tape(symbol, seconds).window(int(length))

    def quote(self, symbol: str) -> Quote | None:
        if self._feed is not None:
            return self._fresh_quote(self._feed, symbol)
        tape = self.source_tape(symbol)
        count, now = tape.count, tape.time
        if (start := tape.starts[count]) <= now:
            return Quote(tape.opens[count], start, 0, True)
        close = tape.last_close()
        if close is None:
            return None
        end, hours = tape.ends[count - 1], tape.hours
        age = 0 if end == now else hours.elapsed(end, now)
        if tape.series.seconds == DAY and now > end and hours.is_open(now):
            age += DAY  # today has no bar at all
        return Quote(close, end, age, False)

    def price(self, symbol: str) -> float | None:
        """The price of `quote`, without the cost of the rest."""
        if self._feed is not None:
            quote = self._fresh_quote(self._feed, symbol)
            return quote.price if quote else None
        tape = self._source_tapes.get(symbol) or self.source_tape(symbol)
        if tape.time is not (now := self.clock.now):
            tape.seek(now)
        if tape.starts[count := tape.count] <= now:
            opening: float = tape.opens[count]
            return opening
        return tape.last_close()

    def average_daily_volume(self, symbol: str) -> float | None:
        tape = self.tape(symbol, DAY)
        return tape.average_volume(tape.count)

    def actions(self, symbol: str, after: int) -> list[Split | Dividend]:
        """Splits and dividends later than `after` and up to now; a day's split comes first."""
        tape = self.source_tape(symbol)
        return [action for action in tape.actions if after < action.time <= tape.time]

    def has_ended(self, symbol: str) -> bool:
        """Whether a session has opened since the symbol's very last bar."""
        return self.source_tape(symbol).over_at <= self.clock.now and self._is_whole

    def quiet_until(self, symbol: str, after: int) -> int:
        """When `actions` or `has_ended` next have news. It spares a broker asking on every bar."""
        tape = self.source_tape(symbol)
        following = bisect_right(tape.actions, after, key=lambda action: action.time)
        action = tape.actions[following].time if following < len(tape.actions) else NEVER
        return min(action, tape.over_at if self._is_whole else NEVER)

    def calm_until(self, symbol: str, floor: float, ceiling: float) -> int:
        """Until when, at least, prices stay strictly between the two. For a broker, as above."""
        if self._feed is not None:
            return 0
        tape = self.source_tape(symbol)
        ahead = tape.series.values[:VOLUME, tape.count : tape.count + _CALM_BARS]
        reached = ((ahead <= floor) | (ahead >= ceiling)).any(axis=0).tobytes().find(1)
        start: int = tape.starts[tape.count + (reached if reached >= 0 else ahead.shape[1])]
        return start

    def _fresh_quote(self, feed: QuoteFeed, symbol: str) -> Quote | None:
        latest = feed.latest(symbol)
        if latest is None:
            return None
        (price, time), hours, now = latest, self.calendar.for_symbol(symbol), self.clock.now
        age, is_open = hours.elapsed(time, now), hours.is_open(now)
        if is_open and not hours.always_open and time < hours.last_open(now):
            age = now - time  # once the market is open, only a price from today is fresh
        return Quote(price, time, age, is_open and hours.is_open(time))

    def _tape_of(self, series: BarSeries) -> Tape:
        return Tape(series, self.calendar.for_symbol(series.symbol))

    def _resampled(self, symbol: str, seconds: int) -> Tape:
        source = self.source_tape(symbol)
        if source.series.seconds == seconds:
            return source
        if seconds > DAY:
            raise InputError("bars are at most one day long")
        series, symbol = source.series, source.series.symbol
        if seconds == DAY and self._load_daily is not None:
            return self._tape_of(self._load_daily([symbol], DAY)[symbol])
        if seconds % series.seconds:
            series = self._load([symbol], seconds)[symbol]
        return self._tape_of(resample(series, seconds, source.hours))
