# Prometheus alert rules. Their tests are in alerts_test.yml.
groups:
  - name: payments
    rules:
      - alert: TollgatePaymentsFailing
        expr: >-
          sum by (method) (increase(tollgate_payment_outcomes_total{outcome=~"failed|unavailable"}[5m]))
          / (sum by (method) (increase(tollgate_payment_outcomes_total[5m])) >= 20) > 0.4
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} payments fail"
          runbook: docs/runbook.md#tollgatepaymentsfailing
      - alert: TollgateChannelFailing
        expr: >-
          min by (channel) (tollgate_channel_success_ratio) < 0.9
          and sum by (channel) (increase(tollgate_channel_calls_total{outcome=~"unknown|refused|not_sent"}[2m])) > 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.channel }} handles only {{ $value | humanizePercentage }} of its charges"
          runbook: docs/runbook.md#tollgatechannelfailing
      - alert: TollgateUnknownPaymentsPileUp
        expr: >-
          sum by (channel) (max by (cell, channel) (tollgate_unknown_payments)) - sum by (channel) (tollgate_channel_in_flight) >= 20
          and max by (channel) (tollgate_unknown_payments_oldest_seconds) > 120
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.channel }} has left {{ $value }} payments with no outcome"
          runbook: docs/runbook.md#tollgateunknownpaymentspileup
      - alert: TollgateRefundsStuck
        expr: max by (cell) (tollgate_unknown_refunds_oldest_seconds) > 86400
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} has a refund that has been processing for over a day"
          runbook: docs/runbook.md#tollgaterefundsstuck
      - alert: TollgateSurplusOwed
        expr: max by (cell, currency) (tollgate_surplus_minor_units) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} owes payers {{ $value }} minor units of {{ $labels.currency }}"
          runbook: docs/runbook.md#tollgatesurplusowed
      - alert: TollgateCallbacksRefused
        expr: >-
          (sum by (channel) (increase(tollgate_callbacks_total{result="refused"}[5m])) >= 5)
          / sum by (channel) (increase(tollgate_callbacks_total[5m])) > 0.5
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the callbacks of {{ $labels.channel }} fail verification"
          runbook: docs/runbook.md#tollgatecallbacksrefused
      - alert: TollgateCallbacksLate
        expr: histogram_quantile(0.5, sum by (channel, le) (rate(tollgate_callback_delay_seconds_bucket{result="confirmation"}[10m]))) > 30
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The callbacks of {{ $labels.channel }} come {{ $value | humanizeDuration }} late"
          runbook: docs/runbook.md#tollgatecallbackslate
      - alert: TollgateWebhooksBehind
        expr: max by (merchant) (tollgate_waiting_webhooks_oldest_seconds) > 900
        labels: {severity: ticket}
        annotations:
          summary: "A webhook for {{ $labels.merchant }} has waited for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#tollgatewebhooksbehind
      - alert: TollgateDeadLetters
        expr: sum by (merchant) (max by (cell, merchant) (tollgate_dead_letters)) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.merchant }} has missed {{ $value }} webhooks for good"
          runbook: docs/runbook.md#tollgatedeadletters
  - name: processes
    rules:
      - alert: TollgateProcessDown
        expr: up{job=~"tollgate.*"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          runbook: docs/runbook.md#tollgateprocessdown
      - alert: TollgateConfigRefused
        expr: tollgate_config_stale == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has refused its config file, and may not start again"
          runbook: docs/runbook.md#tollgateconfigrefused
  - name: cells
    rules:
      - alert: TollgateCommitsFailing
        expr: rate(tollgate_store_failed_commits_total[2m]) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database"
          runbook: docs/runbook.md#tollgatecommitsfailing
      - alert: TollgateDatabaseSlow
        expr: histogram_quantile(0.9, rate(tollgate_store_commit_duration_seconds_bucket[5m])) > 0.5
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A tenth of the commits of {{ $labels.instance }} take over {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#tollgatedatabaseslow
      - alert: TollgateBacklogUncounted
        expr: time() - max by (cell) (tollgate_backlog_counted_timestamp_seconds) > 600
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} has not counted its backlog for over ten minutes"
          runbook: docs/runbook.md#tollgatebackloguncounted
      - alert: TollgateTransfersStuck
        expr: max by (cell) (tollgate_crossing_transfers_oldest_seconds) > 300
        labels: {severity: page}
        annotations:
          summary: "A transfer from {{ $labels.cell }} has been in transit for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#tollgatetransfersstuck
      - alert: TollgatePartitionsInDoubt
        expr: max by (cell, state) (tollgate_partitions{state=~"restored|disputed|superseded"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} has {{ $value }} {{ $labels.state }} partitions"
          runbook: docs/runbook.md#tollgatepartitionsindoubt
      - alert: TollgateTrafficCrossesCells
        expr: sum(rate(tollgate_cross_cell_transfers_total[10m])) / sum(rate(tollgate_cell_requests_total[10m])) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are transfers between cells"
          runbook: docs/runbook.md#tollgatetrafficcrossescells
  - name: redis
    rules:
      - alert: TollgateRedisDown
        expr: tollgate_redis_up == 0
        for: 15s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has no Redis, and refuses the routes whose receivers do not deduplicate"
          runbook: docs/runbook.md#tollgateredisdown
      - alert: TollgateRedisUnsteady
        expr: increase(tollgate_redis_outages_total[15m]) > 3
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} keeps losing Redis"
          runbook: docs/runbook.md#tollgateredisunsteady
      - alert: TollgateChargeBooksAwaited
        expr: max(tollgate_charge_books_awaited) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Redis lacks the charges of {{ $value }} gateways, so new charges are refused"
          runbook: docs/runbook.md#tollgatechargebooksawaited
  - name: edge
    rules:
      - alert: TollgateRequestsFailing
        expr: >-
          (sum by (route) (increase(tollgate_requests_total{status="5xx"}[2m])) >= 5)
          / sum by (route) (increase(tollgate_requests_total[2m])) > 0.05
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.route }} get a 5xx"
          runbook: docs/runbook.md#tollgaterequestsfailing
      - alert: TollgateNoncesNearlyFull
        expr: tollgate_nonces / tollgate_nonces_capacity > 0.8
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The nonce memory of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          runbook: docs/runbook.md#tollgatenoncesnearlyfull
      - alert: TollgateCellNearCapacity
        expr: max by (cell) (avg_over_time(tollgate_cell_load[1m])) >= 0.8
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} is at {{ $value | humanizePercentage }} of its capacity, and lists are throttled"
          runbook: docs/runbook.md#tollgatecellnearcapacity
      - alert: TollgateSheddingPayments
        expr: sum by (cell) (rate(tollgate_shed_total{priority=~"payment|critical", reason="full"}[1m])) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} is overloaded, and {{ $value | humanize }} payments a second are refused"
          runbook: docs/runbook.md#tollgatesheddingpayments
      - alert: TollgateNonCoreRoutesOff
        expr: max(tollgate_non_core_off) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "An operator turned the non-core routes off over an hour ago"
          runbook: docs/runbook.md#tollgatenoncoreroutesoff
      - alert: TollgateInstanceUnwell
        expr: min by (cell, upstream) (tollgate_upstream_weight{canary="false"}) < 0.5
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.upstream }} of {{ $labels.cell }} is down, failing or slow"
          runbook: docs/runbook.md#tollgateinstanceunwell
      - alert: TollgateCellDown
        expr: max by (cell) (tollgate_upstream_weight{canary="false"}) == 0 unless max by (cell) (tollgate_canary_percent) == 100
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "No gateway has a working instance of {{ $labels.cell }}"
          runbook: docs/runbook.md#tollgatecelldown
      - alert: TollgateCanaryRolledBack
        expr: max by (cell) (tollgate_canary_rolled_back) == 1
        labels: {severity: ticket}
        annotations:
          summary: "The canary of {{ $labels.cell }} has been rolled back; tollgate admin rollouts says why"
          runbook: docs/runbook.md#tollgatecanaryrolledback
  - name: reconciliation
    rules:
      - alert: TollgateMoneyAtStake
        expr: max by (cell) (tollgate_open_cases{priority="P0"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} has {{ $value }} open cases in which money is at stake"
          runbook: docs/runbook.md#tollgatemoneyatstake
      - alert: TollgatePaymentsUnconfirmed
        expr: max by (cell) (tollgate_oldest_open_case_seconds{priority="P1"}) > 1800
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} has payments or refunds that their channel has not confirmed"
          runbook: docs/runbook.md#tollgatepaymentsunconfirmed
      - alert: TollgateCasesNeglected
        expr: max by (cell) (tollgate_oldest_open_case_seconds) > 3 * 86400
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cell }} has a case that has been open for over three days"
          runbook: docs/runbook.md#tollgatecasesneglected
      - alert: TollgateStatementMissing
        expr: max by (channel) (tollgate_missing_statements) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.channel }} has {{ $value }} days with no statement"
          runbook: docs/runbook.md#tollgatestatementmissing
      - alert: TollgateSettlementBehind
        expr: max(tollgate_settlement_lag_seconds) > 3 * 3600
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Settlement is hours behind; it needs every cell"
          runbook: docs/runbook.md#tollgatesettlementbehind
      - alert: TollgateAuditUnsigned
        expr: max by (cell) (tollgate_audit_signing_fails) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cell }} cannot sign its audit trail; its log says why"
          runbook: docs/runbook.md#tollgateauditunsigned
