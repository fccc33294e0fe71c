"""From target weights to orders, and the gate's check of them as a whole."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from tradewarden.core.account import Account, add_to_holding
from tradewarden.core.authority import Caller
from tradewarden.core.money import CENT, ONE, ZERO, Costs, round_to
from tradewarden.core.orders import Order, OrderRequest, Side, Verdict, is_crypto, opposite
from tradewarden.risk.snapshot import direction
from tradewarden.trading.claims import Claims, Supposed
from tradewarden.trading.door import Door
from tradewarden.trading.exits import in_the_way, with_family
from tradewarden.trading.requests import market_order

SMALLEST_TRADE = Decimal("1.01")  # brokers refuse a buy under a dollar


class Line(NamedTuple):
    symbol: str
    weight: Decimal
    owned: Decimal
    price: Decimal
    lot: Decimal


class Leg(NamedTuple):
    request: OrderRequest
    reduces: bool


def plan_legs(
    door: Door, weights: Mapping[str, Decimal], account: Account | None, *, whole_shares: bool
) -> list[Leg]:
    """Exits, then entries. What cannot be sized becomes a leg that the gate will deny."""
    survey, book, allowed = door.survey, door.book, door.survey.policy.symbols
    lines, unsized = [], []
    for symbol in {**dict.fromkeys(book.positions), **weights}:
        weight, owned = weights.get(symbol, ZERO), book.owned(symbol)
        if not owned and weight.is_zero():
            continue
        known = bool(owned) or allowed is None or symbol in allowed
        price, asset = (survey.price(symbol), survey.asset(symbol)) if known else (None, None)
        if account and price and asset and weight.is_finite() and abs(weight) < 1000:
            whole = weight < ZERO or (whole_shares and not is_crypto(symbol))
            lines.append(
                Line(symbol, weight, owned, price, max(asset.lot, ONE) if whole else asset.lot)
            )
        elif weight.is_zero():
            request = market_order(symbol, "sell" if owned > ZERO else "buy", abs(owned))
            unsized.append(Leg(request, True))
        else:
            request = market_order(symbol, "sell" if weight.is_signed() else "buy", ZERO)
            notional = abs(weight) * (account.equity if account else ONE)
            unsized.append(Leg(replace(request, notional=notional), False))
    if account is None:
        return unsized
    ours = account.cash + sum((line.owned * line.price for line in lines), ZERO)
    legs = unsized + size_legs(lines, min(ours, account.equity), survey.costs)
    return sorted(legs, key=lambda leg: not leg.reduces)


def size_legs(lines: list[Line], equity: Decimal, costs: Costs) -> list[Leg]:
    """Trade towards the weights of what `equity` will be once the costs are paid."""
    turnover = [(abs(line.weight * equity / line.price - line.owned), line.price) for line in lines]
    bill = sum((shares * _cost(price, costs) for shares, price in turnover), ZERO)
    # A position at its weight is not trimmed to pay for the others: it may be halted.
    settled = [shares * price < CENT for shares, price in turnover]
    equity = max(equity - (bill + CENT if bill else ZERO), ZERO)
    legs: list[Leg] = []
    gaps: list[tuple[Line, Side, Decimal]] = []
    room = sum((abs(line.weight) for line in lines), ZERO) * equity
    for line, stays in zip(lines, settled, strict=True):
        side: Side = "buy" if (line.weight or line.owned) > ZERO else "sell"
        have, want = line.owned * direction(side), abs(line.weight) * equity / line.price
        if stays and line.weight:
            want = have
        if have < ZERO:  # the position changes sides
            legs.append(Leg(market_order(line.symbol, side, -have), True))
            have = ZERO
        excess = have - round_to(want, line.lot)
        if have > want and (not want or excess * line.price >= SMALLEST_TRADE):
            legs.append(Leg(market_order(line.symbol, opposite(side), excess), True))
            have -= excess
        elif want > have:
            gaps.append((line, side, (want - have) * line.price))
        room -= have * line.price
    # Exits too small to send leave a little less to spend.
    needed = sum((gap for _, _, gap in gaps), ZERO)
    share = min(ONE, max(room, ZERO) / needed) if needed else ONE
    for line, side, gap in gaps:
        quantity = round_to(gap * share / (line.price + _cost(line.price, costs)), line.lot)
        if quantity * line.price >= SMALLEST_TRADE:
            legs.append(Leg(market_order(line.symbol, side, quantity), False))
    return legs


def check_legs(
    door: Door, legs: list[Leg], caller: Caller, account: Account | None
) -> tuple[list[Verdict], list[Order]]:
    """Each leg's verdict as if the earlier ones had filled, and the orders to cancel first."""
    survey, book = door.survey, door.book
    cancels = {
        order.id: order
        for leg in legs
        if leg.reduces and book.working
        for order in in_the_way(leg.request, book, survey)
    }
    # These weights supersede what an earlier rebalance left waiting for approval.
    for order in book.working.values():
        if order.status == "pending_approval" and order.plan_id and order.request.type == "market":
            cancels.update((each.id, each) for each in with_family([order], book))
    supposed = Supposed(dict(book.positions), Claims(book))
    held = dict(account.positions) if account else {}
    verdicts = []
    for request, _ in legs:
        snapshot = survey.snapshot(
            request, caller, account, ignoring=cancels, counts_duplicates=False, supposed=supposed
        )
        verdicts.append(verdict := door.gate.check(request, snapshot))
        if verdict.allowed and account and (price := snapshot.price):
            change = request.quantity * direction(request.side)
            cost = request.quantity * _cost(price, survey.costs)
            growth = (abs(snapshot.held + change) - abs(snapshot.held)) * price
            add_to_holding(supposed.positions, request.symbol, change, price)
            supposed.claims.touch(request.symbol)
            add_to_holding(held, request.symbol, change, price)
            cash = account.cash - change * price - cost
            account = Account(
                cash, account.equity - cost, account.gross + growth, held, account.blocked
            )
    return verdicts, list(cancels.values())


def _cost(price: Decimal, costs: Costs) -> Decimal:
    """Of trading one share."""
    return price * costs.slippage + costs.commission_per_share
