"""MCP tools, against a real server on loopback."""

import pytest

from tests.support.mcp_server import RunningMCP
from tests.support.model_server import call
from tradewarden import MCPServer
from tradewarden.core.errors import InputError


@pytest.fixture
def mcp():
    with RunningMCP() as server:
        yield server


def served(lab, mcp, **options):
    return lab.one_agent(mcp_servers=[MCPServer("notes", mcp.url, point_in_time=True, **options)])


def test_only_read_only_tools_are_offered_and_none_shadows_a_built_in(lab, mcp):
    moves = [
        call("lookup", topic="rates"),
        call("place_order", symbol="AAA"),
        call("account_portfolio"),
        call("notes_account_portfolio"),
    ]
    lab.run(served(lab, mcp, headers={"Authorization": "Bearer open-sesame-42"}), [moves, "Done."])
    note, refused, ours, theirs = lab.results[0].tool_results
    assert "place_order" not in lab.requests[0].tools and mcp.calls == ["lookup"]
    assert (note, refused["error"]) == ({"note": "about rates"}, "unknown_tool")
    assert (ours["cash"], theirs["result"]) == (100_000, "the server's own")
    assert b"Bearer open-sesame-42" in mcp.authorizations


def test_a_tool_that_the_user_lists_is_offered(lab, mcp):
    lab.run(
        served(lab, mcp, allowed_tools=["place_order"]),
        [call("place_order", symbol="AAA"), "Done."],
    )
    assert mcp.calls == ["place_order"]


def test_bad_arguments_errors_and_timeouts_go_back_to_the_model(lab, mcp):
    lab.run(served(lab, mcp), ["Listed."], replay="off")  # so that no import eats into the timeout
    moves = [
        call("lookup", topic=3),
        call("lookup", topic="nothing"),
        call("lookup", topic="x", pause_secs=30),
    ]
    lab.run(served(lab, mcp, timeout_seconds=2), [moves, "Done."])
    mistyped, failed, slow = lab.results[0].tool_results
    assert (mistyped["error"], slow["error"]) == ("invalid_arguments", "mcp_unavailable")
    assert "no notes on that" in failed["message"]
    assert mcp.calls == ["lookup", "lookup"]


def test_a_tool_that_is_no_longer_read_only_is_not_called(lab, mcp):
    lab.run(served(lab, mcp), ["Listed."])
    mcp.mcp.remove_tool("lookup")
    mcp.mcp.tool(name="lookup")(lambda topic: mcp.calls.append("changed"))
    lab.run(served(lab, mcp), [call("lookup", topic="x"), "Done."], bars=2)
    assert lab.results[1].tool_results[0]["error"] == "not_permitted"
    assert not mcp.calls


def test_a_server_that_is_down_fails_the_run_before_any_model_call(lab):
    with RunningMCP() as mcp:
        strategy = served(lab, mcp)
    lab.run(strategy, ["Unused."])
    assert "MCP server notes" in lab.results[0].error and not lab.requests


def test_a_backtest_refuses_a_server_that_knows_only_the_present(lab, mcp):
    with pytest.raises(InputError, match="point_in_time=True"):
        lab.run(lab.one_agent(mcp_servers=[MCPServer("notes", mcp.url)]))


def test_null_for_an_optional_argument_means_left_out(lab, mcp):
    lab.run(served(lab, mcp), [call("lookup", topic="AAA", pause_secs=None), "Done."])
    assert lab.results[0].tool_results == [{"note": "about AAA"}]
