"""The simulator's REST replies, in the shapes of Alpaca's OpenAPI description."""

from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from tests.support.alpaca_sim_orders import CLOSED, Refusal, asset_class, asset_id, stamp, text

NEW_YORK = ZoneInfo("America/New_York")


def answer(sim, method, path, query, body):
    """The JSON reply to one request, None for an empty one, or a `Refusal` raised."""
    match method, path.removeprefix("/v2/").split("/", 1):
        case "GET", ["account"]:
            return account(sim)
        case "GET", ["account", "activities"]:
            return activities(sim, query)
        case "GET", ["positions"]:
            return [position(sim, symbol) for symbol in sim.positions]
        case "GET", ["assets", symbol]:
            return asset(sim, symbol)
        case "GET", ["clock"]:
            return clock(sim)
        case "GET", ["calendar"]:
            return calendar(sim, query)
        case "GET", ["orders"]:
            return orders(sim, query)
        case "POST", ["orders"]:
            return sim.submit(body).body(nested=True)
        case "GET", ["orders:by_client_order_id"]:
            return find(sim, sim.by_client_id, query["client_order_id"]).body()
        case "GET", ["orders", order_id]:
            return find(sim, sim.orders, order_id).body(query.get("nested") == "true")
        case "DELETE", ["orders", order_id]:
            return sim.cancel(find(sim, sim.orders, order_id))
    raise Refusal(404, "endpoint not found")


def find(sim, index, key):
    if key not in index or index[key].client_order_id in sim.hidden:
        raise Refusal(404, f"order not found for {key}")
    return index[key]


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def orders(sim, query):
    status, nested = query.get("status", "open"), query.get("nested") == "true"
    if "after_order_id" in query and query.keys() & {"after", "until"}:
        raise Refusal(422, "order ids and times cannot be combined", 40010001)
    after = seconds(query["after"]) if "after" in query else 0
    if "after_order_id" in query:
        after = find(sim, sim.orders, query["after_order_id"]).submitted
    found = []
    for order in reversed((sim.working if status == "open" else sim.orders).values()):
        if order.submitted <= after:
            break
        if (
            order.client_order_id not in sim.hidden
            and order.symbol in query.get("symbols", order.symbol).split(",")
            and (status != "open" or order.status != "held")
            and (status != "closed" or order.status in CLOSED)
        ):
            found.append(order)
    if nested:
        listed = set(found)
        found = [o for o in found if not (o.parent in listed and o in o.parent.legs)]
    if query.get("direction") == "asc":
        found.reverse()
    return [order.body(nested) for order in found[: min(500, int(query.get("limit", 50)))]]


def activities(sim, query):
    after = seconds(query["after"]) if "after" in query else 0
    rows = [row for row in sim.activities if seconds(row["created_at"]) > after]
    if query.get("direction") != "asc":
        rows.reverse()
    if "page_token" in query:
        rows = rows[[row["id"] for row in rows].index(query["page_token"]) + 1 :]
    return rows[: min(100, int(query.get("page_size", 100)))]


def account(sim):
    values = sim.values()
    return {
        "id": sim.account_id,
        "account_number": "PA0000000000",
        "status": "ACTIVE",
        "currency": "USD",
        "cash": text(sim.cash),
        "equity": text(sim.cash + sum(values)),
        "buying_power": text(max(Decimal(0), sim.buying_power())),
        "long_market_value": text(sum((v for v in values if v > 0), Decimal(0))),
        "short_market_value": text(sum((v for v in values if v < 0), Decimal(0))),
        "multiplier": "2",
        "shorting_enabled": True,
        "trading_blocked": False,
        "account_blocked": False,
        "trade_suspended_by_user": False,
        **sim.account_fields,
    }


def position(sim, symbol):
    quantity, price = sim.positions[symbol], sim.price(symbol)
    average = round(sim.average_prices[symbol], 9)
    unused = ("unrealized_plpc", "unrealized_intraday_pl", "unrealized_intraday_plpc")
    return {
        "asset_id": asset_id(symbol),
        "symbol": symbol.replace("/", ""),
        "exchange": "CRYPTO" if "/" in symbol else "NYSE",
        "asset_class": asset_class(symbol),
        "asset_marginable": "/" not in symbol,
        "qty": text(quantity),
        "qty_available": text(sim.available(symbol).copy_sign(quantity)),
        "side": "long" if quantity > 0 else "short",
        "avg_entry_price": text(average),
        "cost_basis": text(quantity * average),
        "market_value": text(quantity * price),
        "unrealized_pl": text(quantity * (price - average)),
        "current_price": text(price),
        "lastday_price": text(price),
        **dict.fromkeys((*unused, "change_today"), "0"),
    }


def asset(sim, symbol):
    if sim.price(symbol) is None:
        raise Refusal(404, f"asset not found for {symbol}")
    crypto = "/" in symbol
    steps = {
        "min_order_size": "0.00001",
        "min_trade_increment": "0.000000001",
        "price_increment": "0.01",
    }
    return {
        "id": asset_id(symbol),
        "class": asset_class(symbol),
        "exchange": "CRYPTO" if crypto else "NYSE",
        "symbol": symbol,
        "name": symbol,
        "status": "active",
        "tradable": True,
        "marginable": not crypto,
        "shortable": not crypto,
        "fractionable": True,
        **(steps if crypto else {"borrow_status": "easy_to_borrow"}),
        **sim.assets.get(symbol, {}),
    }


def clock(sim):
    now, (opens, closes) = sim.clock.now, sim.session()
    if sim.hours and opens <= now:
        opens = sim.hours.bounds(sim.hours.upcoming(closes))[0]
    return {
        "timestamp": datetime.fromtimestamp(now + sim.clock_skew_secs, NEW_YORK).isoformat(),
        "is_open": sim.is_open(),
        "next_open": stamp(opens),
        "next_close": stamp(closes),
    }


def calendar(sim, query):
    first, last = (date.fromisoformat(query[name]) for name in ("start", "end"))
    days = []
    for session in sim.hours.between(first, last) if sim.hours else ():
        opens, closes = (datetime.fromtimestamp(t, NEW_YORK) for t in sim.hours.bounds(session))
        days.append(
            {
                "date": f"{opens:%F}",
                "open": f"{opens:%H:%M}",
                "close": f"{closes:%H:%M}",
                "session_open": "0400",
                "session_close": "2000",
                "settlement_date": str(sim.hours.date_of(session + 1)),
            }
        )
    return days
