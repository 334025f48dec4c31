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
