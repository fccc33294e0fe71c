import pytest

from tradewarden.core.errors import InputError
from tradewarden.risk.policy import build_policy, parse_limits, read_policy_file, require_live_keys


def policy_of(strategy, operator):
    return build_policy(["AAA"], parse_limits(strategy, "risk"), parse_limits(operator, "file"))


def test_each_side_replaces_defaults_and_where_both_set_a_key_the_stricter_wins():
    policy = policy_of(
        {"max_position_pct": 10, "max_volume_pct": 50, "allow_short": True, "symbols": ["a", "B"]},
        {"max_position_pct": 25, "price_collar_pct": 30, "allow_short": False, "symbols": ["A"]},
    )
    assert (policy.max_position_pct, policy.max_volume_pct, policy.price_collar_pct) == (10, 50, 30)
    assert (policy.allow_short, policy.symbols) == (False, {"A"})


def test_a_strategy_cannot_lift_a_limit_that_the_operator_set():
    assert policy_of({"max_position_pct": None}, {"max_position_pct": 5}).max_position_pct == 5


def test_an_agents_limits_only_tighten_and_nested_agents_all_bind():
    agents = {"a": {"max_position_pct": 50, "allow_short": True}, "b": {"max_order_notional": 9}}
    policy = policy_of({"max_position_pct": 20, "agents": agents}, {}).for_agents(["a", "b"])
    assert (policy.max_position_pct, policy.allow_short) == (20, False)
    assert policy.max_order_notional == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_postion_pct = 5", "did you mean max_position_pct"),
        ("[agents.trader]\nmax_size = 5", "agents.trader: unknown policy key"),
        ('max_position_pct = "10%"', "without quotes"),
        ("max_position_pct = -1", "0 or more"),
        ("max_position_pct = nan", "0 or more"),
        ("max_position_pct = true", "0 or more"),
        ("max_drawdown_pct = 150", "up to 100"),
        ('symbols = "SPY"', "must be a list"),
        ('allow_short = "no"', "true or false"),
        ("max_order_notional = 10,000", "line 1"),
        ("\n", "is empty"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_policy_file_is_refused_with_its_cause(tmp_path, text, message):
    (path := tmp_path / "risk.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_policy_file(path)


def test_a_file_that_notepad_saved_reads_the_same(tmp_path):
    (path := tmp_path / "risk.toml").write_bytes(b"\xef\xbb\xbfmax_position_pct = 5\r\n")
    assert read_policy_file(path) == {"max_position_pct": 5}


def test_live_mode_names_the_keys_that_are_unset_or_endless():
    limits = {"max_position_pct": 5, "max_order_notional": float("inf"), "max_daily_loss_pct": 2}
    with pytest.raises(InputError, match=r"sets max_order_notional, max_drawdown_pct$"):
        require_live_keys(parse_limits(limits, "file"))
