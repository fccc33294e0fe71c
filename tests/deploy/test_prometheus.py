"""A real Prometheus, with the shipped settings and rules, scrapes a running daemon."""

import json
import math
import subprocess
from contextlib import contextmanager, suppress

import requests
import yaml

from tests.support.daemons import World, eventually
from tests.support.markets import daily
from tests.support.model_server import ModelServer, call
from tests.support.redis_server import free_port
from tradewarden import Strategy


class Busy(Strategy):
    """In one wake it does something for every panel."""

    symbols = ("SPY",)
    risk = {"max_position_pct": 10, "max_daily_loss_pct": 5}

    def initialize(self):
        self.agents.create(name="trader", allow_trading=True, system_prompt="Buy.")

    def on_trading_iteration(self):
        self.agents["trader"].run()
        self.submit_order(self.create_order("SPY", 500, "buy"))


def script(request):
    yield call("orders_submit_order", symbol="SPY", side="buy", quantity=10, reason="a test")
    return "Bought."


@contextmanager
def prometheus(program, deploy, folder, target):
    """Yields a function that asks its API."""
    settings = yaml.safe_load((deploy / "prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "200ms", "evaluation_interval": "500ms"}
    settings["rule_files"] = [str(deploy / "prometheus" / name) for name in settings["rule_files"]]
    (job,) = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"

    def ask(path, **params):
        with suppress(requests.ConnectionError):
            reply = requests.get(f"http://{address}/api/v1/{path}", params, timeout=10)
            if reply.status_code != 503:  # it is still starting
                assert reply.ok, reply.text
                return reply.json()["data"]
        return {"result": []}

    flags = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--log.level=warn"]
    with subprocess.Popen([program, *flags, "--storage.tsdb.path=data"], cwd=folder) as process:
        try:
            yield ask
        finally:
            process.kill()


def test_every_dashboard_query_returns_data(program, deploy, calendar, tmp_path):
    dashboard = json.loads((deploy / "grafana/dashboards/tradewarden.json").read_text())
    bars, port = daily(calendar, "SPY", [100] * 30), free_port()
    now = int(bars.starts[25]) + 2
    with (
        prometheus(program("prometheus"), deploy, tmp_path, f"127.0.0.1:{port}") as ask,
        ModelServer(script) as model,
        World(bars, now=now, tradewarden_metrics_port=port, **model.settings) as world,
        world.running(Busy),
    ):

        def values(query):
            query = query.replace("$job", "tradewarden").replace("$__interval", "1m")
            return [float(row["value"][1]) for row in ask("query", query=query)["result"]]

        eventually(lambda: values('tradewarden_cycles_total{outcome="done"} == 1'), secs=60)
        eventually(lambda: values("tradewarden_gross_exposure_dollars == 1000"))
        eventually(lambda: values("count_over_time(tradewarden_info[1m]) > 3"))
        found = {
            (panel["title"], target["refId"]): values(target["expr"])
            for panel in dashboard["panels"]
            for target in panel["targets"]
        }
        jobs = ask("label/job/values", **{"match[]": "tradewarden_info"})
        (group,) = ask("rules")["groups"]

    assert [key for key, row in found.items() if not row or any(map(math.isnan, row))] == []
    assert (found["Equity", "A"], found["Denials, by rule", "A"]) == ([100_000], [1])
    assert found["Model cost over the last 24 hours", "A"][0] > 0
    assert jobs == ["tradewarden"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
