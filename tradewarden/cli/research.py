"""`tradewarden research`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tradewarden.cli import options as opt
from tradewarden.core.errors import InputError

if TYPE_CHECKING:
    from tradewarden.cli.research_session import Session

# Each verb's arguments. Those in brackets may be left out.
_VERBS = {
    "list": "",
    "show": "ID",
    "follow": "ID",
    "stop": "ID",
    "resume": "ID",
    "answer": "ID TEXT",
    "approve": "ID [CODE]",
    "reject": "ID [REASON]",
}


def research(
    words: Annotated[list[str] | None, Argument(metavar='["QUESTION" | VERB ...]')] = None,
    data: opt.Data = None,
    symbols: Annotated[str | None, Option(metavar="A,B", help="The default universe.")] = None,
    start: opt.Start = None,
    end: Annotated[str | None, Option(metavar="DATE", help="No tool reads past this day.")] = None,
    strategy: Annotated[
        list[str] | None,
        Option(metavar="FILE.py[:Class]", help="One that it may backtest; repeatable."),
    ] = None,
    model: opt.Model = None,
    semi_automated: Annotated[
        bool, Option("--semi-automated", help="Wait for approval of the plan and of each batch.")
    ] = False,
    max_iterations: Annotated[int | None, Option(help="Decisions in a run; by default 40.")] = None,
    max_cost_usd: Annotated[
        float | None, Option(help="For a run and all its subagents; by default 1.")
    ] = None,
    conversation: Annotated[
        str | None, Option("--continue", metavar="ID", help="Go on with a saved conversation.")
    ] = None,
    no_wait: Annotated[
        bool, Option("--no-wait", help="Only store it, for `tradewarden worker`.")
    ] = False,
    no_worker: Annotated[
        bool, Option("--no-worker", help="Wait, but leave the work to `tradewarden worker`.")
    ] = False,
    cash: opt.Cash = 100_000,
    risk: opt.Risk = None,
    slippage_bps: opt.Slippage = 5,
    commission_per_share: opt.Commission = 0,
    borrow_fee_pct: opt.BorrowFee = 1,
    mode: opt.WhichMode = None,
    broker: opt.WhichBroker = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where tear sheets go.")] = None,
    as_json: opt.Json = False,
) -> None:
    """Ask the research agent a question or, with none, open a conversation.

    \b
    list                  the runs, newest first
    show ID, follow ID    one run as it stands, or until it ends
    stop ID, resume ID    a run and its subagents
    answer ID TEXT        a question that the run asked
    approve ID CODE       the plan or the actions that wait
    reject ID [REASON]
    """
    from tradewarden.app.options import RunOptions
    from tradewarden.app.research import check_limits, scope_of
    from tradewarden.app.settings import load_settings
    from tradewarden.app.store import open_store
    from tradewarden.cli.research_session import Session

    check_limits(max_iterations, max_cost_usd)
    words, settings = words or [], load_settings()
    options = RunOptions(
        symbols=opt.read_symbols(symbols),
        start=opt.read_day(start),
        end=opt.read_day(end),
        cash=cash,
        data=data,
        risk_file=risk,
        model=model,
        slippage_bps=slippage_bps,
        commission_per_share=commission_per_share,
        borrow_fee_pct=borrow_fee_pct,
    )
    verb = words[0] if words and words[0] in _VERBS else ""
    is_stored = verb or conversation
    sets_scope = options != RunOptions() or strategy or semi_automated or mode or broker
    sets_limits = max_iterations is not None or max_cost_usd is not None
    if is_stored and sets_scope:
        raise InputError("a run keeps the data, model and options that it began with")
    if is_stored and sets_limits and verb != "resume":
        raise InputError("change a run's limits with `tradewarden research resume ID`")
    with open_store(settings, "research") as store:
        session = Session(
            settings,
            store,
            as_json=as_json,
            wait=not no_wait,
            work=not (no_wait or no_worker),
            out=out,
            cluster=cluster,
            processes=workers,
        )
        if verb:
            return _do(session, verb, words[1:], max_iterations, max_cost_usd)
        if any(map(session.runs.exists, words[:2])):
            raise InputError(f"before a run's id, write one of {', '.join([*_VERBS][1:])}")
        if conversation:
            session.run_id = session.runs.find(conversation).id
        else:
            session.prepare(
                scope_of(options, settings, deployment=(mode, broker)),
                strategy or [],
                semi_automated=semi_automated,
                max_iterations=max_iterations,
                max_cost_usd=max_cost_usd,
            )
        return session.ask(" ".join(words)) if words else session.converse()


def _do(
    session: "Session",
    verb: str,
    given: list[str],
    max_iterations: int | None,
    max_cost_usd: float | None,
) -> None:
    names = _VERBS[verb].split()
    takes_text = verb in ("answer", "reject")
    required = [name for name in names if not name.startswith("[")]
    if len(given) < len(required) or (len(given) > len(names) and not takes_text):
        usage = f"tradewarden research {verb} {_VERBS[verb]}".strip()
        raise InputError(f"write it as `{usage}`, or put a question in quotes")
    if verb == "list":
        return session.list_runs()
    run, text, control = session.runs.find(given[0]), " ".join(given[1:]), session.control
    if verb == "show":
        return session.show(run)
    if verb == "stop":
        return session.stop(run.id)
    session.run_id = run.root
    if verb == "follow":
        session.work = False
    session.check_model(run)
    if verb != "follow":
        session.skip_past_events()
    match verb:
        case "resume":
            control.resume(run.id, max_iterations, max_cost_usd)
        case "answer":
            control.answer(session.waiting_in(run).id, text)
        case "approve":
            control.approve(session.waiting_in(run).id, text)
        case "reject":
            return session.reject(session.waiting_in(run).id, text)
    return session.finish()
