import pytest

from tests.support.alpaca_sim import SECRET
from tests.support.alpaca_sim_broker import http_for
from tradewarden.app.live.alpaca import open_alpaca, trading_url
from tradewarden.app.settings import Settings
from tradewarden.core.errors import InputError
from tradewarden.market.alpaca_http import AlpacaError
from tradewarden.market.rate_limit import RateLimit

BUY = {"symbol": "SPY", "side": "buy", "qty": "1", "type": "market", "time_in_force": "day"}


@pytest.mark.parametrize(
    ("fault", "orders"), [("504", 1), ("lost_reply", 1), ("garbage", 1), ("429", 0), ("503", 0)]
)
def test_a_post_that_fails_is_never_sent_again(sim, fault, orders):
    sim.fail("POST", fault)
    with pytest.raises(AlpacaError) as raised:
        http_for(sim).post("/v2/orders", BUY)
    assert raised.value.transient
    assert (sim.requests["POST /v2/orders"], len(sim.placed())) == (1, orders)


def test_a_silent_server_times_out(sim):
    sim.fail("POST", "stall")
    with pytest.raises(AlpacaError, match="Timeout"):
        http_for(sim, timeout_secs=0.1).post("/v2/orders", BUY)


def test_a_read_is_repeated_with_growing_pauses_and_then_given_up(sim):
    pauses = []
    http = http_for(sim, sleep=pauses.append)
    sim.fail("GET", "429", times=2)
    assert http.get("/v2/account")["cash"] == "100000"
    assert 0 < pauses[0] < pauses[1]
    sim.down = True
    with pytest.raises(AlpacaError, match="HTTP 503"):
        http.get("/v2/account")
    assert sim.requests["GET /v2/account"] == 6


def test_a_refusal_is_not_repeated_and_keeps_secrets_out_of_its_message(sim):
    with pytest.raises(AlpacaError, match="HTTP 404") as raised:
        http_for(sim).get("/v2/orders:by_client_order_id", {"client_order_id": SECRET})
    assert SECRET not in str(raised.value)
    assert sim.requests.total() == 1


def test_no_window_holds_more_requests_than_the_limit():
    now, sent = [0.0], []

    def sleep(secs):
        now[0] += secs

    limit = RateLimit(3, 60, monotonic=lambda: now[0], sleep=sleep)
    for pause in (0, 10, 10, 0, 0, 0, 0, 200):
        sleep(pause)
        limit.acquire()
        sent.append(now[0])
    assert sent == [0, 10, 20, 60, 70, 80, 120, 320]


def settings(url=None, key="key-id", secret="key-secret"):
    keys = {"alpaca_api_key": key, "alpaca_api_secret": secret}
    return Settings(_env_file=None, alpaca_trading_url=url, **keys)


@pytest.mark.parametrize(
    ("url", "live", "expected"),
    [
        (None, False, "https://paper-api.alpaca.markets"),
        (None, True, "https://api.alpaca.markets"),
        ("https://paper-api.alpaca.markets/v2/", False, "https://paper-api.alpaca.markets"),
        ("http://127.0.0.1:8000", False, "http://127.0.0.1:8000"),
        ("http://localhost:8000/", True, "http://localhost:8000"),
    ],
)
def test_the_host_follows_the_mode(url, live, expected):
    assert trading_url(settings(url), live=live) == expected


@pytest.mark.parametrize(
    ("url", "live"),
    [
        ("https://api.alpaca.markets", False),
        ("https://API.Alpaca.Markets.:443/v2", False),
        ("https://paper-api.alpaca.markets@api.alpaca.markets", False),
        ("https://broker.example.com", False),
        ("api.alpaca.markets", False),
        ("http://paper-api.alpaca.markets", False),
        ("https://paper-api.alpaca.markets:port", False),
        ("https://paper-api.alpaca.markets", True),
    ],
)
def test_a_url_cannot_overrule_the_mode(url, live):
    with pytest.raises(InputError, match="ALPACA_TRADING_URL"):
        trading_url(settings(url), live=live)


@pytest.mark.parametrize(
    ("keys", "name"), [({"key": None}, "API_KEY"), ({"secret": "pasted\u200b"}, "API_SECRET")]
)
def test_a_missing_or_mangled_key_is_named(sim, keys, name):
    with pytest.raises(InputError, match=name):
        open_alpaca(settings(sim.url, **keys), live=False, clock=sim.clock)
