# One job is one deployment: its leader and any standby. A standby's account figures can be stale,
# so rules about the account read the leader's only. `increase` misses what a counter had counted
# before its first scrape, so `unless ... offset` adds the series that are new.
groups:
  - name: tradewarden
    rules:
      - alert: TradewardenDown
        expr: max by (job) (up{job=~"tradewarden.*"}) == 0 or absent(up{job=~"tradewarden.*"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No daemon answers. Only orders that rest at the broker protect the positions.

      - alert: TradewardenNoLeader
        expr: sum by (job) (tradewarden_leader) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No process holds the lease. Check the store with `tradewarden doctor`.

      - alert: TradewardenBrokerDown
        expr: tradewarden_broker_up == 0 and on (job, instance) tradewarden_leader == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The broker does not answer. Trading resumes, after reconciliation, when it does.

      - alert: TradewardenStoreErrors
        expr: increase(tradewarden_store_errors_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: The store failed. No order is sent while the journal cannot be written.

      - alert: TradewardenWakeOverdue
        expr: >-
          time() - (tradewarden_next_wake_timestamp_seconds > 0)
          > clamp(tradewarden_bar_seconds, 60, 1800)
          and on (job, instance) tradewarden_leader == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A bar is long past its start and is still undecided.

      - alert: TradewardenOrderUnknown
        expr: >-
          tradewarden_open_orders{status="unknown"} > 0
          and on (job, instance) tradewarden_leader == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: An order's outcome is unknown. Look for it at the broker, then run `resolve`.

      - alert: TradewardenEntriesBlocked
        expr: tradewarden_entry_blocks > 0 and on (job, instance) tradewarden_leader == 1
        labels: { severity: critical }
        annotations:
          summary: The books and the broker disagree. Read `status`, then run `resolve`.

      - alert: TradewardenBreakerTripped
        expr: tradewarden_breaker_tripped == 1 and on (job, instance) tradewarden_leader == 1
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.breaker }} breaker has tripped, so orders may only reduce positions.

      - alert: TradewardenHalted
        expr: >-
          tradewarden_trading_state{state="halted"} == 1
          and on (job, instance) tradewarden_leader == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Trading is halted until someone runs `resume`.

      - alert: TradewardenCyclesFailing
        expr: >-
          sum by (job, outcome) (
            (tradewarden_cycles_total{outcome!="done"}
              unless tradewarden_cycles_total{outcome!="done"} offset 15m)
            or increase(tradewarden_cycles_total{outcome!="done"}[15m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: A bar was {{ $labels.outcome }}. The log says why.

      - alert: TradewardenOrdersRejected
        expr: >-
          sum by (job) (
            (tradewarden_orders_total{status="rejected"}
              unless tradewarden_orders_total{status="rejected"} offset 15m)
            or increase(tradewarden_orders_total{status="rejected"}[15m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: The broker rejected an order that the gate had allowed.

      - alert: TradewardenAgentsFailing
        expr: >-
          sum by (job, agent) (
            (tradewarden_agent_runs_total{outcome="failed"}
              unless tradewarden_agent_runs_total{outcome="failed"} offset 30m)
            or increase(tradewarden_agent_runs_total{outcome="failed"}[30m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: A run of the agent {{ $labels.agent }} failed. A failed run is not a decision to hold.

      - alert: TradewardenLossLimitNear
        expr: >-
          tradewarden_limit_used_ratio{limit=~"max_daily_loss_pct|max_drawdown_pct"} > 0.8
          and on (job, instance) tradewarden_leader == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Over 80% of {{ $labels.limit }} is used.
