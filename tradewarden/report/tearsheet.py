"""The tear sheet: one offline page about one backtest."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from tradewarden.core.clock import DAY
from tradewarden.core.files import write_atomically
from tradewarden.core.text import some
from tradewarden.market.calendar import Ints
from tradewarden.report import pages, scorecard
from tradewarden.report.charts import Line, line_chart, monthly_returns
from tradewarden.report.doubts import Cutoff, cutoff_of, doubts_of
from tradewarden.report.figures import count, money, number, percent, spend, tone
from tradewarden.report.folder import RunFolder
from tradewarden.report.pages import Tile, card, side_by_side, table
from tradewarden.report.prices import price_charts
from tradewarden.report.scorecard import beside, measure, measure_benchmark, performance_rows
from tradewarden.report.statistics import drawdowns
from tradewarden.report.timeline import LONGEST_TEXT, PackedTimeline, pack, pack_timeline

TEARSHEET_FILE = "tearsheet.html"


def write_tearsheet(folder: Path) -> Path:
    path = folder / TEARSHEET_FILE
    write_atomically(path, render_tearsheet(RunFolder(folder)).encode())
    return path


def render_tearsheet(run: RunFolder) -> str:
    summary, cutoff = run.summary, cutoff_of(run)
    if cutoff and not 0 < cutoff.days_before < len(run.times):
        cutoff = None  # there is only one side to show
    charts, charts_note = price_charts(run)
    timeline = pack_timeline(run.decisions, run.records, run.zone)
    body = [
        pages.doubts(doubts_of(run)),
        pages.tiles(_headline(run)),
        *_curves(run, cutoff),
        side_by_side(_statistics(run), _trading(run)),
        *([_around_cutoff(run, cutoff)] if cutoff else []),
        card("Monthly returns", monthly_returns(run.times, run.equity)),
        *([_agents(run)] if run.runs else []),
    ]
    template = pages.environment().get_template("tearsheet.html")
    return template.render(
        title=summary.strategy,
        facts=[
            f"Backtest, {run.window}",
            some(run.receipt["symbols"], 4),
            count(len(run.times), "trading day"),
            f"{money(summary.initial_cash, 0)} opening cash",
        ],
        body=body,
        symbols=list(charts),
        charts_note=charts_note,
        prices=[pack(chart) for chart in charts.values()],
        timeline=timeline,
        timeline_note=f"{count(timeline.shown, 'decision')}; times in {summary.zone}",
        timeline_limits=_limits(timeline),
        setup=scorecard.setup_rows(run),
    )


def _headline(run: RunFolder) -> list[Tile]:
    ours, theirs = measure(run), measure_benchmark(run)

    def versus(figure: float | None) -> str:
        return "" if figure is None else f"{run.summary.benchmark} {percent(figure)}"

    gain = float(run.equity[-1] - run.equity[0])
    interval = "" if ours.sharpe_low is None else f"95%: {scorecard.sharpe_interval(ours)}"
    last = Tile(
        "Win rate", percent(run.trading.win_rate, 1), count(len(run.trading.gains), "closed trade")
    )
    if run.runs:
        last = Tile(
            "Model spend", spend(scorecard.model_spend(run)), count(len(run.runs), "agent run")
        )
    return [
        Tile("Final equity", money(run.equity[-1], 0), money(gain, 0, signed=True)),
        Tile(
            "Total return",
            percent(ours.total_return, signed=True),
            versus(theirs.total_return),
            tone(ours.total_return),
        ),
        Tile("CAGR", percent(ours.cagr), versus(theirs.cagr)),
        Tile("Sharpe", number(ours.sharpe), interval),
        Tile("Max drawdown", percent(ours.max_drawdown), versus(theirs.max_drawdown)),
        last,
    ]


def _curves(run: RunFolder, cutoff: Cutoff | None) -> list[Markup]:
    # The opening cash is drawn on the eve of the first day.
    times: Ints = np.concatenate([run.times[:1] - DAY, run.times])
    equity = [Line("Strategy", run.equity)]
    falls = [Line("Strategy", -drawdowns(run.equity), "bad", filled=True)]
    if run.benchmark is not None:
        equity.append(Line(f"{run.summary.benchmark}, held", run.benchmark, "muted"))
    dividers = [(int(times[cutoff.days_before]), "Knowledge cutoff")] if cutoff else []
    worth = np.where(run.equity > 0, run.equity, np.nan)
    gross = np.array([0, *(float(mark.gross) for mark in run.history.marks)]) / worth
    net = 1 - np.array([run.equity[0], *(float(mark.cash) for mark in run.history.marks)]) / worth
    exposure = [Line("Gross", gross, filled=True)]
    if not np.allclose(gross, net, atol=1e-4, equal_nan=True):
        exposure.append(Line("Net", net, "violet"))
    daily = "At each day's close"
    growth = line_chart(times, equity, unit="money", dividers=dividers)
    return [
        card("Equity", growth, note="After trading costs. Drag to zoom.", id="performance"),
        side_by_side(
            card("Drawdown", line_chart(times, falls, unit="percent", short=True), note=daily),
            card("Exposure", line_chart(times, exposure, unit="percent", short=True), note=daily),
        ),
    ]


def _statistics(run: RunFolder) -> Markup:
    summary, more = run.summary, {}
    if summary.trials:
        label = f"Deflated Sharpe, {count(summary.trials, 'trial')}"
        more[label] = number(summary.deflated_sharpe, 3)
    note = f"{summary.days_per_year} days a year; risk-free rate 0"
    return card("Statistics", _performance(run, slice(None), more), note=note, id="statistics")


def _trading(run: RunFolder) -> Markup:
    rows = beside(scorecard.trading_rows(run))
    return card("Trading and costs", table([], rows), note="Slippage is in the fill prices")


def _around_cutoff(run: RunFolder, cutoff: Cutoff) -> Markup:
    seen, unseen = cutoff.days_before, len(run.times) - cutoff.days_before
    return side_by_side(
        card(
            "Before the knowledge cutoff",
            _performance(run, slice(seen + 1), {}),
            note=f"{count(seen, 'day')} that the model may remember",
        ),
        card(
            "After the knowledge cutoff",
            _performance(run, slice(seen, None), {}),
            note=f"{count(unseen, 'day')} after {cutoff.day}",
        ),
    )


def _performance(run: RunFolder, days: slice, more: scorecard.Rows) -> Markup:
    names, columns = ["Strategy"], [performance_rows(measure(run, days)) | more]
    if run.benchmark is not None:
        names.append(str(run.summary.benchmark))
        columns.append(performance_rows(measure_benchmark(run, days)))
    return table(["", *names], beside(*columns))


def _agents(run: RunFolder) -> Markup:
    rows = table(scorecard.AGENT_COLUMNS, scorecard.agent_rows(run), text_columns=2)
    return card("Agents", rows, note="Spend counts a replayed call at its first price")


def _limits(timeline: PackedTimeline) -> str:
    limits = []
    if timeline.left_out:
        limits.append(f"leaves out {count(timeline.left_out, 'decision')}")
    if timeline.text_limit < LONGEST_TEXT:
        limits.append(f"cuts long texts, some to {timeline.text_limit:,} characters")
    whole = "tradewarden why ORDER_ID --full tells any order's whole story."
    return f"To stay small, this page {' and '.join(limits)}. {whole}" if limits else whole
