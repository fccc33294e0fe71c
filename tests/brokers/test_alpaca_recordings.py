"""The simulator and the adapter against Alpaca's OpenAPI description and recorded replies."""

import json
from datetime import date
from decimal import Decimal
from urllib.parse import unquote, urlsplit

import jsonschema
import pytest
import yaml

from tests.support.alpaca_sim_broker import http_for, new_order, statuses, with_legs
from tradewarden.market.alpaca_http import AlpacaError


@pytest.fixture
def recorded(shared):
    def exchange(name):
        text = (shared / f"data/responses/alpaca/cassettes/{name}.yml").read_text()
        found = yaml.load(text, yaml.BaseLoader)["http_interactions"][-1]
        sent, got = (
            json.loads(found[k]["body"]["string"] or "null") for k in ("request", "response")
        )
        return found["request"]["uri"], sent, int(found["response"]["status"]["code"]), got

    return exchange


def test_every_request_and_reply_fits_the_description(shared, sim, alpaca, calendar):
    spec = json.loads((shared / "specs/alpaca-trading-api.json").read_text())
    sim.hours = calendar.stocks
    seen, serve = [], sim.serve

    def watch(method, path, query, body):
        status, reply = serve(method, path, query, body)
        seen.append((method, path, query, body, status, reply))
        return status, reply

    sim.serve = watch
    orders = [
        new_order("a", "buy", 30),
        new_order("b", "buy", 10, "QQQ", take_profit_price=210, stop_loss_price=190),
        new_order("c", "sell", 10, oco=True, limit_price=110, stop_loss_price=90),
        new_order("d", "sell", 10, trail_percent=5),
        new_order("e", "sell", 10, stop_price=95, limit_price=94),
        new_order("f", "buy", "0.01", "BTC/USD"),
    ]
    for order in orders:
        alpaca.submit(order)
    sim.split("SPY", 2)
    sim.post("DIV", 3, symbol="SPY")
    sim.post_crypto_fees()
    alpaca.cancel(orders[4])
    alpaca.poll([member for order in orders for member in with_legs(order)], deep=True)
    alpaca.list_orders(since=sim.clock.now)
    alpaca.account(), alpaca.asset("SPY"), alpaca.asset("BTC/USD"), alpaca.is_open("SPY")
    alpaca.calendar(date(2024, 3, 1), date(2024, 3, 5))

    def check(value, holder):
        schema = holder["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator({**schema, "components": spec["components"]}).validate(
            value
        )

    templates = {
        "/v2/orders": "/v2/orders/{order_id}",
        "/v2/assets": "/v2/assets/{symbol_or_asset_id}",
    }
    used = set()
    for method, path, query, body, status, reply in seen:
        name = path if path in spec["paths"] else templates["/".join(path.split("/")[:3])]
        operation = spec["paths"][name][method.lower()]
        parameters = [
            spec["components"]["parameters"][p["$ref"].rpartition("/")[2]] if "$ref" in p else p
            for p in operation.get("parameters", [])
        ]
        assert query.keys() <= {parameter["name"] for parameter in parameters}
        if body:
            check(body, operation["requestBody"])
        if status == 200:
            check(reply, operation["responses"]["200"])
        used.add((method, name))
    assert len(used) == 11


@pytest.mark.parametrize(
    "name",
    [
        "new_order/raises_an_exception_when_buying_power_is_not_sufficient",
        "new_order/raises_an_exception_when_required_parameters_are_not_provided",
        "order/raises_an_exception_when_order_id_is_invalid",
    ],
)
def test_the_simulator_refuses_as_alpaca_did(sim, recorded, name):
    uri, sent, status, got = recorded(name)
    sim.set_price("AAPL", 200)
    path = unquote(urlsplit(uri).path)
    assert sim.serve("POST" if sent else "GET", path, {}, sent) == (status, got)


def test_the_simulator_refuses_wrong_keys_as_alpaca_did(sim, recorded):
    _, _, status, got = recorded("generic_errors/raises_UnauthorizedError_when_status_code_is_401")
    with pytest.raises(AlpacaError) as raised:
        http_for(sim, secret="not-the-secret").get("/v2/account")
    assert raised.value.status == status
    assert got["message"].startswith(raised.value.message)


def test_the_simulator_and_the_adapter_take_a_bracket_as_alpaca_did(sim, alpaca, recorded):
    _, sent, _, got = recorded("new_order/supports_bracket_orders")
    sim.market_open = False
    sim.set_price("AAPL", 326)
    _, ours = sim.serve("POST", "/v2/orders", {}, sent)
    same = ("status", "side", "type", "qty", "limit_price", "stop_price", "order_class")
    for real, simulated in zip([got, *got["legs"]], [ours, *ours["legs"]], strict=True):
        assert real.keys() <= simulated.keys()
        assert [real[name] for name in same] == [simulated[name] for name in same]

    sim.rewrite = lambda request, reply: got
    order_id = sent["client_order_id"]
    expected = {order_id: "open", f"{order_id}.tp": "held", f"{order_id}.sl": "held"}
    assert statuses(alpaca.lookup(order_id)) == expected


def test_replies_recorded_in_2019_load(sim, alpaca, recorded):
    replies = {
        "GET /v2/account": "account/returns_an_Account_object",
        "GET /v2/positions": "positions/returns_an_Array_of_Position_objects_with_open_positions",
        "GET /v2/assets/CRM": "asset/returns_an_Asset_object",
        "GET /v2/clock": "clock/returns_the_market_clock",
        "GET /v2/calendar": "calendar/returns_Calendar_objects",
        "GET /v2/orders": "orders/returns_an_Array_of_Order_objects",
    }
    sim.set_price("CRM", 150)
    sim.rewrite = lambda request, reply: recorded(replies[request])[3]
    account = alpaca.account()
    assert (account.cash, account.gross, account.positions["FB"].quantity) == (103160, 19922, -100)
    assert alpaca.asset("CRM").tradable
    assert not alpaca.is_open("CRM")
    assert len(alpaca.calendar(date(2019, 6, 1), date(2019, 7, 1))) == 21
    assert alpaca.list_orders()[-1].filled_value == 500 * Decimal("25.07")


def test_replies_recorded_in_2026_load(shared, sim, alpaca):
    folder = shared / "data/responses/alpaca/sdk_dumps_2026"
    sim.rewrite = lambda request, reply: json.loads(
        (folder / f"{request.rpartition('/')[2]}.json").read_text()
    )
    account, (report,) = alpaca.account(), alpaca.list_orders()
    assert (account.equity, account.blocked) == (Decimal("99999.63"), "")
    assert account.positions["AAPL"].average_price == report.filled_value == Decimal("305.59")
