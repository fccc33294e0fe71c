"""Each file in deploy/, checked by the program that will read it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest
import yaml

from tradewarden.daemon.metrics import Metrics


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_prometheus_accepts_its_settings_and_each_alert_fires_when_it_should(program, deploy):
    folder = deploy / "prometheus"
    run(program("promtool"), "check", "config", folder / "prometheus.yml")
    run(program("promtool"), "test", "rules", folder / "alerts.test.yml")
    alerts = re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r'"(Trade\w+)"', (folder / "alerts.test.yml").read_text()))


def test_every_alert_reads_metrics_that_the_daemon_has(deploy):
    known = {family.name for family in Metrics("test", "paper").registry.collect()}
    used = re.findall(r"tradewarden_\w+", (deploy / "prometheus/alerts.yml").read_text())
    assert {name.removesuffix("_total") for name in used} <= known


@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("tradewarden", ["--mode", "paper"], ("notify", "120")),
        ("tradewarden-worker", ["worker"], ("exec", None)),
    ],
)
def test_systemd_accepts_each_unit_and_rates_it_as_well_confined(
    program, deploy, tmp_path, name, arguments, kind
):
    unit = tmp_path / f"{name}.service"
    text = (deploy / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/tradewarden/bin", str(Path(sys.executable).parent)))
    assert unit.name not in run(program("systemd-analyze"), "verify", unit).stderr
    run(program("systemd-analyze"), "security", "--offline=true", "--threshold=20", unit)

    settings = ConfigParser(strict=False)
    settings.read_string(text)
    service = settings["Service"]
    assert (service["Type"], service.get("WatchdogSec")) == kind
    assert shlex.split(service["ExecStart"])[1:3] == arguments


@pytest.fixture
def services(program, deploy, tmp_path):
    folder = tmp_path / "deploy"
    shutil.copytree(deploy, folder, ignore=shutil.ignore_patterns(".env", "strategy"))
    (folder / "strategy").mkdir()
    (folder / ".env").write_text("GRAFANA_PASSWORD=for-this-test\nALPACA_API_KEY=key-id\n")
    options = ("--profile", "research", "config", "--format", "json")
    done = run(program("docker-compose"), *options, cwd=folder)
    assert not done.stderr
    return json.loads(done.stdout)["services"]


def test_compose_keeps_ports_on_loopback_and_keys_with_the_daemon(services):
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert ("key-id" in json.dumps(service)) == (name in ("tradewarden", "worker"))
        assert ("for-this-test" in json.dumps(service)) == (name == "grafana")
        binds = [volume for volume in service["volumes"] if volume["type"] == "bind"]
        assert all(Path(volume["source"]).exists() and volume["read_only"] for volume in binds)
    assert "ports" not in services["redis"]
    assert services["tradewarden"]["command"][:2] == ["--mode", "paper"]
    worker = services["worker"]
    assert (worker["command"], worker["read_only"]) == (["worker"], True)
    assert worker["environment"] == services["tradewarden"]["environment"]


def test_the_image_copies_only_what_is_let_in_and_does_not_run_as_root(deploy):
    dockerfile = (deploy / "Dockerfile").read_text()
    rules = (deploy.parent / ".dockerignore").read_text().splitlines()
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE)
    sources = {source for line in copies for source in line.split()}
    assert "*" in rules
    assert sources == {rule[1:] for rule in rules if rule.startswith("!")}
    assert all((deploy.parent / source).exists() for source in sources)
    assert re.findall(r"^USER (.+)$", dockerfile, re.MULTILINE) == ["10001"]


def test_every_panel_reads_the_provisioned_source(deploy):
    provisioned = (deploy / "grafana/provisioning/datasources/prometheus.yaml").read_text()
    (source,) = yaml.safe_load(provisioned)["datasources"]
    panels = json.loads((deploy / "grafana/dashboards/tradewarden.json").read_text())["panels"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}
