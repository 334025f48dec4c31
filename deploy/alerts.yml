# Prometheus alert rules.
groups:
  - name: cells
    rules:
      - alert: TollgatePartitionsInDoubt
        expr: max by (cell, state) (tollgate_partitions{state=~"restored|disputed|superseded"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} has {{ $value }} {{ $labels.state }} partitions"
          runbook: docs/cells.md#books-in-doubt
      - alert: TollgateTrafficCrossesCells
        expr: sum(rate(tollgate_cross_cell_transfers_total[10m])) / sum(rate(tollgate_cell_requests_total[10m])) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are transfers between cells"
          runbook: docs/cells.md#transfers-between-cells
  - name: redis
    rules:
      - alert: TollgateRedisDown
        expr: tollgate_redis_up == 0
        for: 15s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has no Redis, and refuses the routes whose receivers do not deduplicate"
          runbook: docs/redis.md#when-redis-is-down
      - alert: TollgateRedisUnsteady
        expr: increase(tollgate_redis_outages_total[15m]) > 3
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} keeps losing Redis"
          runbook: docs/redis.md#when-redis-is-down
      - alert: TollgateChargeBooksAwaited
        expr: max(tollgate_charge_books_awaited) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Redis lacks the charges of {{ $value }} gateways, so new charges are refused"
          runbook: docs/redis.md#charges
  - name: edge
    rules:
      - alert: TollgateCellNearCapacity
        expr: max by (cell) (avg_over_time(tollgate_cell_load[1m])) >= 0.8
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} is at {{ $value | humanizePercentage }} of its capacity, and lists are throttled"
          runbook: docs/overload.md#thresholds
      - alert: TollgateSheddingPayments
        expr: sum by (cell) (rate(tollgate_shed_total{priority=~"payment|critical", reason="full"}[1m])) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} is overloaded, and {{ $value | humanize }} payments a second are refused"
          runbook: docs/overload.md#what-is-shed
      - alert: TollgateNonCoreRoutesOff
        expr: max(tollgate_non_core_off) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "An operator turned the non-core routes off over an hour ago"
          runbook: docs/overload.md#thresholds
      - alert: TollgateInstanceUnwell
        expr: min by (cell, upstream) (tollgate_upstream_weight{canary="false"}) < 0.5
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.upstream }} of {{ $labels.cell }} is down, failing or slow"
          runbook: docs/canaries.md#health
      - alert: TollgateCellDown
        expr: max by (cell) (tollgate_upstream_weight{canary="false"}) == 0 unless max by (cell) (tollgate_canary_percent) == 100
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "No gateway has a working instance of {{ $labels.cell }}"
          runbook: docs/canaries.md#health
      - alert: TollgateCanaryRolledBack
        expr: max by (cell) (tollgate_canary_rolled_back) == 1
        labels: {severity: ticket}
        annotations:
          summary: "The canary of {{ $labels.cell }} has been rolled back; tollgate admin rollouts says why"
          runbook: docs/canaries.md#after-a-rollout
  - name: reconciliation
    rules:
      - alert: TollgateMoneyAtStake
        expr: max by (cell) (tollgate_open_cases{priority="P0"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} has {{ $value }} open cases in which money is at stake"
          runbook: docs/reconciliation.md#cases
      - alert: TollgatePaymentsUnconfirmed
        expr: max by (cell) (tollgate_oldest_open_case_seconds{priority="P1"}) > 1800
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} has payments or refunds that their channel has not confirmed"
          runbook: docs/reconciliation.md#cases
      - alert: TollgateCasesNeglected
        expr: max by (cell) (tollgate_oldest_open_case_seconds) > 3 * 86400
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} has a case that has been open for over three days"
          runbook: docs/reconciliation.md#cases
      - alert: TollgateStatementMissing
        expr: max by (channel) (tollgate_missing_statements) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.channel }} has {{ $value }} days with no statement"
          runbook: docs/reconciliation.md#statements
      - alert: TollgateSettlementBehind
        expr: max(tollgate_settlement_lag_seconds) > 3 * 3600
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Settlement is hours behind; it needs every cell"
          runbook: docs/reconciliation.md#settlement
      - alert: TollgateAuditUnsigned
        expr: max by (cell) (tollgate_audit_signing_fails) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} cannot sign its audit trail; its log says why"
          runbook: docs/security.md
