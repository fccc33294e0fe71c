# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy leader raises nothing, whatever its standby last saw
    interval: 1m
    input_series:
      - { series: 'up{job="tradewarden",instance="a"}', values: 1x40 }
      - { series: 'up{job="tradewarden",instance="b"}', values: 1x10 0x30 }
      - { series: 'tradewarden_leader{job="tradewarden",instance="a"}', values: 1x40 }
      - { series: 'tradewarden_leader{job="tradewarden",instance="b"}', values: 0x40 }
      - { series: 'tradewarden_broker_up{job="tradewarden",instance="a"}', values: 1x37 0 0 1 }
      - { series: 'tradewarden_broker_up{job="tradewarden",instance="b"}', values: 0x40 }
      - { series: 'tradewarden_entry_blocks{job="tradewarden",instance="b"}', values: 1x40 }
      - { series: 'tradewarden_bar_seconds{job="tradewarden",instance="a"}', values: 60x40 }
      - { series: 'tradewarden_next_wake_timestamp_seconds{job="tradewarden",instance="a"}', values: 60+60x40 }
      - { series: 'tradewarden_cycles_total{job="tradewarden",instance="a",outcome="done"}', values: 0+1x40 }
      - { series: 'tradewarden_limit_used_ratio{job="tradewarden",instance="a",limit="max_position_pct"}', values: 1x40 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: [] }

  - name: every process is down
    interval: 1m
    input_series:
      - { series: 'up{job="tradewarden",instance="a"}', values: 1 0x5 }
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="TradewardenDown"}', value: 1 }]

  - name: no process is found at all
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="TradewardenDown"}', value: 1 }]

  - name: the store fails and the lease is lost
    interval: 1m
    input_series:
      - { series: 'up{job="tradewarden",instance="a"}', values: 1x5 }
      - { series: 'tradewarden_leader{job="tradewarden",instance="a"}', values: 1 0x4 }
      - { series: 'tradewarden_store_errors_total{job="tradewarden",instance="a"}', values: 0+1x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="TradewardenNoLeader"}', value: 1 }
          - { labels: '{alertname="TradewardenStoreErrors"}', value: 1 }

  - name: a leader with every other trouble
    interval: 1m
    input_series:
      - { series: 'up{job="tradewarden",instance="a"}', values: 1x20 }
      - { series: 'tradewarden_leader{job="tradewarden",instance="a"}', values: 1x20 }
      - { series: 'tradewarden_broker_up{job="tradewarden",instance="a"}', values: 0x20 }
      - { series: 'tradewarden_bar_seconds{job="tradewarden",instance="a"}', values: 300x20 }
      - { series: 'tradewarden_next_wake_timestamp_seconds{job="tradewarden",instance="a"}', values: 300x20 }
      - { series: 'tradewarden_open_orders{job="tradewarden",instance="a",status="unknown"}', values: 1x20 }
      - { series: 'tradewarden_entry_blocks{job="tradewarden",instance="a"}', values: 1x20 }
      - { series: 'tradewarden_breaker_tripped{job="tradewarden",instance="a",breaker="drawdown"}', values: 1x20 }
      - { series: 'tradewarden_trading_state{job="tradewarden",instance="a",state="halted"}', values: 1x20 }
      - { series: 'tradewarden_cycles_total{job="tradewarden",instance="a",outcome="failed"}', values: 0x10 1x10 }
      - { series: 'tradewarden_orders_total{job="tradewarden",instance="a",status="rejected"}', values: 0x10 1x10 }
      - { series: 'tradewarden_agent_runs_total{job="tradewarden",instance="a",agent="x",outcome="failed"}', values: _x10 1x10 }
      - { series: 'tradewarden_limit_used_ratio{job="tradewarden",instance="a",limit="max_drawdown_pct"}', values: 0.9x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TradewardenBrokerDown"}', value: 1 }
          - { labels: '{alertname="TradewardenWakeOverdue"}', value: 1 }
          - { labels: '{alertname="TradewardenOrderUnknown"}', value: 1 }
          - { labels: '{alertname="TradewardenEntriesBlocked"}', value: 1 }
          - { labels: '{alertname="TradewardenBreakerTripped"}', value: 1 }
          - { labels: '{alertname="TradewardenHalted"}', value: 1 }
          - { labels: '{alertname="TradewardenCyclesFailing"}', value: 1 }
          - { labels: '{alertname="TradewardenOrdersRejected"}', value: 1 }
          - { labels: '{alertname="TradewardenAgentsFailing"}', value: 1 }
          - { labels: '{alertname="TradewardenLossLimitNear"}', value: 1 }
