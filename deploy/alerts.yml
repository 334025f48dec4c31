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
