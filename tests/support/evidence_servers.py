"""FRED, the SEC and Alpaca's news on one loopback server, serving a `World` of records."""

import json
import threading
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FRED_KEY = "fredkey0123456789abcdef012345678"
NO_END = "9999-12-31"
ACME = 1234  # the made-up company's number at the SEC


@dataclass
class World:
    vintages: dict = field(default_factory=dict)  # FRED's rows, by series
    stories: list = field(default_factory=list)
    files: dict = field(default_factory=dict)  # the SEC's, by path

    def publish(self, series, day, period, value):
        """A FRED release on `day`, which replaces any earlier figure for `period`."""
        rows = self.vintages.setdefault(series, [])
        for row in rows:
            if row["date"] == period and row["realtime_end"] == NO_END:
                row["realtime_end"] = str(date.fromisoformat(day) - timedelta(1))
        rows.append(
            {"realtime_start": day, "realtime_end": NO_END, "date": period, "value": str(value)}
        )

    def report(self, headline, updated, symbol="ACME", created=None):
        self.stories.append(
            {
                "id": len(self.stories),
                "headline": headline,
                "summary": f"About {headline}",
                "source": "wire",
                "symbols": [symbol],
                "created_at": created or updated,
                "updated_at": updated,
            }
        )

    def file(self, form, filed, period, facts=None, html="", accepted=None, symbol="ACME"):
        """One of Acme's filings. `facts` are numbers for `period`, a (start, end) pair, or lists
        of (start, end, number). Returns its accession number."""
        self.files["/files/company_tickers.json"] = {"0": {"cik_str": ACME, "ticker": symbol}}
        recent = self.files.setdefault(
            f"/submissions/CIK{ACME:010}.json", {"filings": {"recent": {}, "files": []}}
        )["filings"]["recent"]
        accession = f"{ACME:010}-{filed[2:4]}-{len(recent.get('form', ())) + 1:06}"
        self.list_filing(recent, accession, form, filed, period[1], accepted)
        self.files[document_path(ACME, accession)] = f"<html><body>{html}</body></html>".encode()
        concepts = self.files.setdefault(
            f"/api/xbrl/companyfacts/CIK{ACME:010}.json", {"facts": {"us-gaap": {}}}
        )["facts"]["us-gaap"]
        for concept, values in (facts or {}).items():
            for start, end, value in values if isinstance(values, list) else [(*period, values)]:
                fact = {"end": end, "val": value, "accn": accession, "form": form, "filed": filed}
                if concept != "Assets":
                    fact["start"] = start
                concepts.setdefault(concept, {"units": {"USD": []}})["units"]["USD"].append(fact)
        return accession

    @staticmethod
    def list_filing(columns, accession, form, filed, period, accepted=None):
        row = {
            "accessionNumber": accession,
            "form": form,
            "filingDate": filed,
            "reportDate": period,
            "acceptanceDateTime": accepted or f"{filed}T16:30:00.000Z",
            "primaryDocument": "main.htm",
        }
        for name, value in row.items():
            columns.setdefault(name, []).insert(0, value)


def document_path(cik, accession):
    return f"/Archives/edgar/data/{cik}/{accession.replace('-', '')}/main.htm"


@cache
def recorded_world(shared):
    """The recorded replies. No filing list of Apple's was recorded, so one is made for the two
    recorded documents."""
    import yaml

    def body(name):
        cassette = yaml.load((folder / name).read_bytes(), yaml.CSafeLoader)
        return cassette["interactions"][0]["response"]["body"]["string"].encode()

    folder, apple = shared / "data" / "responses", {}
    files = {
        "/files/company_tickers.json": (folder / "edgar/company_tickers.json").read_bytes(),
        "/api/xbrl/companyfacts/CIK0000320193.json": body("edgar/companyfacts_AAPL.cassette.yaml"),
        "/api/xbrl/companyfacts/CIK0001997711.json": (
            folder / "edgar/companyfacts_LPA.json"
        ).read_bytes(),
        "/submissions/CIK0001318605.json": (folder / "edgar/submissions_TSLA.json").read_bytes(),
        "/submissions/CIK0000320193.json": {"filings": {"recent": apple}},
    }
    for accession, form, filed, period in (
        ("0000320193-24-000123", "10-K", "2024-11-01", "2024-09-28"),
        ("0000320193-25-000073", "10-Q", "2025-08-01", "2025-06-28"),
    ):
        World.list_filing(apple, accession, form, filed, period)
        document = folder / f"edgar/aapl-{form.lower()}-{filed}.html"
        files[document_path(320193, accession)] = document.read_bytes()
    return World(
        {"GDP": json.loads(body("fred/series_all_releases.yaml"))["observations"]},
        json.loads((folder / "alpaca/news_2025.json").read_bytes())["news"],
        files,
    )


class EvidenceServer:
    """`faults` are (status, body) replies that are served first, one for each request."""

    def __init__(self, world=None, page_size=50):
        self.world, self.page_size = world or World(), page_size
        self.requests, self.faults = [], []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.settings = {
            "fred_api_key": FRED_KEY,
            "sec_user_agent": "tradewarden tests tests@example.com",
            "alpaca_api_key": "news-key-id",
            "alpaca_api_secret": "news-key-secret",
            "alpaca_data_url": self.url,
            "tradewarden_fred_url": self.url,
            "tradewarden_sec_data_url": self.url,
            "tradewarden_sec_archive_url": self.url,
        }

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path, query, headers):
        self.requests.append((path, query))
        if self.faults:
            return self.faults.pop(0)
        if path.startswith("/fred/"):
            return self._fred(path, query)
        if path == "/v1beta1/news":
            return self._news(query)
        if "@" not in headers.get("User-Agent", ""):
            return 403, b"<html>Undeclared automated tool</html>"
        return (200, self.world.files[path]) if path in self.world.files else (404, b"NoSuchKey")

    def _fred(self, path, query):
        if query.get("api_key") != FRED_KEY:
            return 400, {"error_message": "The value for variable api_key is not registered."}
        first, last = query["realtime_start"], query["realtime_end"]
        if last != NO_END and last > str(date.today()):
            return 400, {"error_message": "Variable realtime_end can not be after today's date."}
        rows = [
            row
            | {
                "realtime_start": max(first, row["realtime_start"]),
                "realtime_end": min(last, row["realtime_end"]),
            }
            for row in self.world.vintages.get(query["series_id"], ())
            if row["realtime_start"] <= last and row["realtime_end"] >= first
        ]
        if not rows:
            return 400, {"error_message": "Bad Request.  The series does not exist."}
        if path == "/fred/series":
            about = {"title": "A made-up series", "units": "Widgets", "frequency": "Monthly"}
            return 200, {"seriess": [{"realtime_start": first, "realtime_end": last, **about}]}
        offset = int(query.get("offset", 0))
        page = rows[offset : offset + 20 * self.page_size]
        return 200, {"count": len(rows), "observations": page}

    def _news(self, query):
        stories = [
            story
            for story in self.world.stories
            if query.get("symbols", story["symbols"][0]) in story["symbols"]
            and query["start"] <= (story["updated_at"] or query["start"]) <= query.get("end", "9")
        ]
        end = int(query.get("page_token", 0)) + self.page_size
        token = str(end) if end < len(stories) else None
        return 200, {"news": stories[end - self.page_size : end], "next_page_token": token}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, body = self.server.owner.answer(url.path, dict(parse_qsl(url.query)), self.headers)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
