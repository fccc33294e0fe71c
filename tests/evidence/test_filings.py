import pytest

from tests.support.evidence_servers import ACME, World, recorded_world
from tradewarden.core.errors import DataError, InputError

YEAR, Q1 = ("2023-01-01", "2023-12-31"), ("2024-01-01", "2024-03-31")
Q2, HALF = ("2024-04-01", "2024-06-30"), ("2024-01-01", "2024-06-30")
REPORT = """
<div style="display: none">hidden tags</div>
<table><tr><td>Item 1.</td><td>Business</td><td>3</td></tr>
<tr><td>Item 1A.</td><td>Risk Factors</td><td>4</td></tr></table>
<p>PART I</p><p><b>Item&nbsp;1.</b> Business</p><p>Acme makes
anvils. See Item 1A. Risk Factors for more.</p>
<div>ITEM 1A.</div><div>RISK FACTORS</div><p>Tariffs on steel could raise the cost of anvils.</p>
<p>PART II</p><p>Item 7. Management's Discussion and Analysis</p>
<table><tr><td><p>Sales</p></td><td>$</td><td>400</td><td></td><td>(3</td><td>)</td></tr></table>
"""


@pytest.fixture(autouse=True)
def second_quarter(server):
    file = server.world.file
    file("10-K", "2024-02-15", YEAR, {"Revenues": 400, "NetIncomeLoss": 40, "Assets": 900}, REPORT)
    file("10-Q", "2024-05-01", Q1, {"Revenues": 110, "NetIncomeLoss": 11}, "<p>Spring</p>")
    facts = {
        "Revenues": [(*Q2, 120), (*HALF, 225), (*Q1, 105)],
        "NetIncomeLoss": [(*Q2, 12), (*HALF, 23)],
        "NetCashProvidedByUsedInOperatingActivities": [(*HALF, 30)],
        "RestructuringCharges": 7,
    }
    return file("10-Q", "2024-08-01", Q2, facts, "<p>Summer</p>")


def test_a_quarter_that_has_ended_but_is_not_filed_is_hidden_everywhere(at, second_quarter):
    filings = at("2024-07-15 09:30").filings
    assert [s["end"] for s in filings.get_statement("ACME", "income", limit=9)] == [Q1[1], YEAR[1]]
    assert [fact["value"] for fact in filings.get_facts("ACME", "Revenues")] == [110, 400]
    assert filings.find_concepts("ACME", "restructuring") == []
    assert [filing["filed"] for filing in filings.get_filings("ACME", "10-q")] == ["2024-05-01"]
    assert filings.get_text("ACME", "10-Q")["text"] == "Spring"
    with pytest.raises(InputError, match="has filed no"):
        filings.get_text("ACME", second_quarter)
    with pytest.raises(InputError, match="no concept") as raised:
        filings.get_facts("ACME", "Restructuring")
    assert "Charges" not in str(raised.value)


def test_facts_count_from_the_day_after_they_are_filed(at):
    assert at("2024-08-01 23:59").filings.get_statement("ACME", "income")[0]["revenue"] == 110
    assert at("2024-08-02 00:00").filings.get_statement("ACME", "income")[0]["revenue"] == 120


def test_a_statement_is_as_filed_and_a_fact_is_as_last_reported(at):
    filings = at("2024-08-02").filings
    quarters = filings.get_statement("ACME", "income", "quarterly", limit=5)
    assert [(s["start"], s["revenue"]) for s in quarters] == [(Q2[0], 120), (Q1[0], 110)]
    assert filings.get_statement("ACME", "cash_flow")[0]["start"] == HALF[0]
    assert filings.get_statement("ACME", "balance", "annual")[0]["total_assets"] == 900
    facts = filings.get_facts("ACME", "us-gaap:Revenues")
    assert [fact["value"] for fact in facts if fact["end"] == Q1[1]] == [105]


def test_an_amendment_updates_only_the_lines_that_it_gives(at, server):
    server.world.file("10-K/A", "2024-09-02", YEAR, {"NetIncomeLoss": 35})
    (before,) = at("2024-09-02").filings.get_statement("ACME", "income", "annual")
    (after,) = at("2024-09-03").filings.get_statement("ACME", "income", "annual")
    assert (before["net_income"], after["net_income"], after["revenue"]) == (40, 35, 400)


@pytest.mark.parametrize(
    ("accepted", "hidden", "shown"),
    [
        ("2024-09-10T11:00:00.000Z", "2024-09-10 11:00", "2024-09-10 11:01"),  # Z or New York
        ("2024-09-09T18:00:00.000Z", "2024-09-10 05:59", "2024-09-10 06:00"),  # after hours
        ("2024-09-10T04:00:00.000Z", "2024-09-10 23:59", "2024-09-11 00:00"),  # no real time
        ("unknown", "2024-09-10 23:59", "2024-09-11 00:00"),
    ],
)
def test_a_filing_is_listed_once_it_is_surely_public(at, server, accepted, hidden, shown):
    server.world.file("8-K", "2024-09-10", Q2, accepted=accepted)
    assert at(hidden).filings.get_filings("ACME", "8-K") == []
    assert len(at(shown).filings.get_filings("ACME", "8-K")) == 1


def test_older_pages_are_fetched_only_when_reached(at, server):
    World.list_filing(older := {}, "0000001234-10-000001", "10-K", "2010-03-01", "2009-12-31")
    server.world.files["/submissions/older.json"] = older
    index = server.world.files[f"/submissions/CIK{ACME:010}.json"]["filings"]
    index["files"] = [{"name": "older.json", "filingFrom": "2010-03-01"}]
    at("2024-09-01").filings.get_filings("ACME", limit=3)
    assert "/submissions/older.json" not in dict(server.requests)
    assert [f["period"] for f in at("2011-01-03").filings.get_filings("ACME")] == ["2009-12-31"]


def test_sections_are_found_past_the_table_of_contents(at):
    filings = at("2024-03-01").filings
    assert [s["id"] for s in filings.get_sections("ACME")["sections"]] == ["1", "1A", "7"]
    for name in ("1A", "Item 1a", "risk_factors"):
        text = filings.get_text("ACME", section=name)["text"]
        assert "Tariffs on steel" in text and "makes anvils" not in text
    assert filings.get_text("ACME", section="MD&A")["text"].endswith("Sales | $400 | (3)")
    assert "hidden tags" not in filings.get_text("ACME")["text"]
    with pytest.raises(InputError, match="It has: 1 Business"):
        filings.get_text("ACME", section="9Z")


def test_search_puts_the_passage_with_most_words_first(at):
    passages = at("2024-03-01").filings.search("ACME", "anvil tariff (steel)")["passages"]
    assert [passage["section"] for passage in passages] == ["1A", "1"]
    assert passages[0]["text"].startswith("Tariffs on steel")


def test_everything_repeats_offline(at, server):
    def read():
        filings = at("2024-08-05").filings
        return filings.get_statement("ACME", "income"), filings.search("ACME", "steel", "10-K")

    online = read()
    server.stop()
    assert read() == online


def test_an_unknown_ticker_says_so_and_a_company_number_works(at):
    filings = at("2024-08-05").filings
    with pytest.raises(InputError, match="no company as NOPE"):
        filings.get_filings("nope")
    assert filings.get_filings(str(ACME)) == filings.get_filings("ACME")
    assert filings.get_statement("999", "income") == []


@pytest.mark.parametrize(("agent", "error"), [(None, InputError), ("no address", DataError)])
def test_a_missing_or_refused_user_agent_is_named(at, agent, error):
    with pytest.raises(error, match="SEC_USER_AGENT"):
        at("2024-08-05", sec_user_agent=agent).filings.get_filings("ACME")


def test_a_name_with_accents_can_be_the_user_agent(at):
    assert at("2024-08-05", sec_user_agent="Café Łódź a@example.com").filings.get_filings("ACME")


def test_recorded_apple_statements_agree_with_its_recorded_reports(at, server, shared):
    server.world = recorded_world(shared)
    assert at("2024-11-01").filings.get_statement("AAPL", "income")[0]["end"] == "2024-06-29"
    filings = at("2025-08-04").filings
    for period, form in (("annual", "10-K"), ("quarterly", "10-Q")):
        text = filings.get_text("AAPL", form, "financial statements")["text"]
        for kind in ("income", "balance", "cash_flow"):
            (statement,) = filings.get_statement("AAPL", kind, period)
            dollars = [v for v in statement.values() if isinstance(v, int) and v % 10**6 == 0]
            assert statement["form"] == form and len(dollars) >= 8
            assert all(f"{abs(value) // 10**6:,}" in text for value in dollars)
    assert len(filings.get_sections("AAPL", "10-K")["sections"]) == 23
    assert filings.get_text("AAPL", section="1A")["section"] == "II-1A"
    assert "Tariffs" in filings.search("AAPL", "tariffs China")["passages"][0]["text"]


def test_a_recorded_ifrs_filer_and_filing_list_load(at, server, shared):
    server.world = recorded_world(shared)
    (income,) = at("2025-01-02").filings.get_statement("1997711", "income")
    assert (income["form"], income["end"], income["revenue"]) == ("20-F", "2023-12-31", 39436343)
    (report,) = at("2022-06-01").filings.get_filings("TSLA", "10-Q", limit=1)
    assert report["period"] == "2022-03-31"
