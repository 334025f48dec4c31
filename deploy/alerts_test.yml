# Run with: promtool test rules deploy/alerts_test.yml
# Each case lists every alert that fires in it. Values are a minute apart; 0+5x30 starts at 0 and rises by 5, 30 times.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: healthy # With the blips, declines and quiet corners of an ordinary day.
    interval: 1m
    input_series:
      - {series: 'up{job="tollgate",instance="a:1"}', values: 1x10 0 1x80}
      - {series: 'up{job="other",instance="b:1"}', values: 0x90}
      - {series: 'tollgate_config_stale', values: 0x10 1 1 0x80}
      - {series: 'tollgate_payment_outcomes_total{method="card",outcome="succeeded"}', values: 0+80x90}
      - {series: 'tollgate_payment_outcomes_total{method="card",outcome="failed"}', values: 0+20x90}
      - {series: 'tollgate_payment_outcomes_total{method="qr",outcome="succeeded"}', values: 0+10x90}
      - {series: 'tollgate_payment_outcomes_total{method="qr",outcome="closed"}', values: 0+90x90}
      - {series: 'tollgate_payment_outcomes_total{method="rare",outcome="failed"}', values: 0+1x90}
      - {series: 'tollgate_channel_success_ratio{channel="busy"}', values: 0.99x90}
      - {series: 'tollgate_channel_success_ratio{channel="idle"}', values: 0.8x90}
      - {series: 'tollgate_channel_calls_total{channel="busy",outcome="unknown"}', values: 0+1x90}
      - {series: 'tollgate_channel_calls_total{channel="idle",outcome="unknown"}', values: 7x90}
      - {series: 'tollgate_unknown_payments{cell="a",channel="busy",instance="a:1"}', values: 301x90}
      - {series: 'tollgate_unknown_payments{cell="a",channel="busy",instance="a:2"}', values: 301x90}
      - {series: 'tollgate_channel_in_flight{channel="busy",instance="a:1"}', values: 150x90}
      - {series: 'tollgate_channel_in_flight{channel="busy",instance="a:2"}', values: 150x90}
      - {series: 'tollgate_unknown_payments_oldest_seconds{cell="a",channel="busy"}', values: 0+60x90}
      - {series: 'tollgate_unknown_refunds_oldest_seconds{cell="a"}', values: 0+60x90}
      - {series: 'tollgate_surplus_minor_units{cell="a",currency="EUR"}', values: 0 500x10 0x80}
      - {series: 'tollgate_callbacks_total{channel="busy",result="refused"}', values: 0+1x90}
      - {series: 'tollgate_callbacks_total{channel="busy",result="news"}', values: 0+50x90}
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="busy",result="confirmation",le="5"}', values: 0+99x90}
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="busy",result="confirmation",le="+Inf"}', values: 0+100x90}
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="qr",result="news",le="60"}', values: 0x90}
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="qr",result="news",le="+Inf"}', values: 0+100x90}
      - {series: 'tollgate_waiting_webhooks_oldest_seconds{merchant="shop"}', values: 0+60x6 0x84}
      - {series: 'tollgate_dead_letters{cell="a",merchant="shop"}', values: 0x90}
      - {series: 'tollgate_store_failed_commits_total', values: 0x10 1x80}
      - {series: 'tollgate_store_commit_duration_seconds_bucket{le="0.05"}', values: 0+99x90}
      - {series: 'tollgate_store_commit_duration_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: 'tollgate_backlog_counted_timestamp_seconds{cell="a"}', values: 0+60x90}
      - {series: 'tollgate_crossing_transfers_oldest_seconds{cell="a"}', values: 1x90}
      - {series: 'tollgate_partitions{cell="a",state="served"}', values: 256x90}
      - {series: 'tollgate_partitions{cell="a",state="restored"}', values: 0x90}
      - {series: 'tollgate_cross_cell_transfers_total', values: 0+5x90}
      - {series: 'tollgate_cell_requests_total', values: 0+1000x90}
      - {series: 'tollgate_redis_up', values: 1x90}
      - {series: 'tollgate_redis_outages_total', values: 0x10 1x80}
      - {series: 'tollgate_charge_books_awaited', values: 0x90}
      - {series: 'tollgate_requests_total{route="/v1/",status="2xx"}', values: 0+900x90}
      - {series: 'tollgate_requests_total{route="/v1/",status="4xx"}', values: 0+200x90}
      - {series: 'tollgate_requests_total{route="/v1/",status="5xx"}', values: 0+9x90}
      - {series: 'tollgate_nonces', values: 500x90}
      - {series: 'tollgate_nonces_capacity', values: 1000x90}
      - {series: 'tollgate_cell_load{cell="a"}', values: 0.6x90}
      - {series: 'tollgate_shed_total{cell="a",priority="bulk",reason="throttled"}', values: 0+5x90}
      - {series: 'tollgate_shed_total{cell="a",priority="payment",reason="full"}', values: 0x90}
      - {series: 'tollgate_non_core_off', values: 1x30 0x60}
      - {series: 'tollgate_upstream_weight{cell="a",upstream="a:1",canary="false"}', values: 1x90}
      - {series: 'tollgate_upstream_weight{cell="a",upstream="a:3",canary="true"}', values: 0x90}
      - {series: 'tollgate_canary_percent{cell="a"}', values: 0x90}
      - {series: 'tollgate_canary_rolled_back{cell="a"}', values: 0x90}
      - {series: 'tollgate_open_cases{cell="a",priority="P0"}', values: 0x90}
      - {series: 'tollgate_open_cases{cell="a",priority="P2"}', values: 3x90}
      - {series: 'tollgate_oldest_open_case_seconds{cell="a",priority="P2"}', values: 0+60x90}
      - {series: 'tollgate_missing_statements{channel="busy"}', values: 0x90}
      - {series: 'tollgate_settlement_lag_seconds', values: 4200x90}
      - {series: 'tollgate_audit_signing_fails{cell="a"}', values: 0x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: TollgatePaymentsFailing
    interval: 1m
    input_series:
      - {series: 'tollgate_payment_outcomes_total{method="card",outcome="succeeded"}', values: 0+50x30}
      - {series: 'tollgate_payment_outcomes_total{method="card",outcome="unavailable"}', values: 0+50x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 8m, exp_samples: [{labels: '{alertname="TollgatePaymentsFailing"}', value: 1}]}

  - name: TollgateChannelFailing
    interval: 1m
    input_series:
      - {series: 'tollgate_channel_success_ratio{channel="bank"}', values: 0.4x30}
      - {series: 'tollgate_channel_calls_total{channel="bank",outcome="unknown"}', values: 0+3x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateChannelFailing"}', value: 1}]}

  - name: TollgateUnknownPaymentsPileUp
    interval: 1m
    input_series:
      - {series: 'tollgate_unknown_payments{cell="a",channel="bank"}', values: 0+9x30}
      - {series: 'tollgate_channel_in_flight{channel="bank"}', values: 2x30}
      - {series: 'tollgate_unknown_payments_oldest_seconds{cell="a",channel="bank"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="TollgateUnknownPaymentsPileUp"}', value: 1}]}

  - name: TollgateRefundsStuck
    interval: 1m
    input_series:
      - {series: 'tollgate_unknown_refunds_oldest_seconds{cell="a"}', values: 86400+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateRefundsStuck"}', value: 1}]}

  - name: TollgateSurplusOwed
    interval: 1m
    input_series:
      - {series: 'tollgate_surplus_minor_units{cell="a",currency="EUR"}', values: 500x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="TollgateSurplusOwed"}', value: 1}]}

  - name: TollgateCallbacksRefused
    interval: 1m
    input_series:
      - {series: 'tollgate_callbacks_total{channel="bank",result="refused"}', values: 0+2x30}
      - {series: 'tollgate_callbacks_total{channel="bank",result="news"}', values: 40x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="TollgateCallbacksRefused"}', value: 1}]}

  - name: TollgateCallbacksLate
    interval: 1m
    input_series:
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="bank",result="confirmation",le="30"}', values: 0+1x30}
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="bank",result="confirmation",le="60"}', values: 0+9x30}
      - {series: 'tollgate_callback_delay_seconds_bucket{channel="bank",result="confirmation",le="+Inf"}', values: 0+9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 17m, exp_samples: [{labels: '{alertname="TollgateCallbacksLate"}', value: 1}]}

  - name: TollgateWebhooksBehind
    interval: 1m
    input_series:
      - {series: 'tollgate_waiting_webhooks_oldest_seconds{merchant="shop"}', values: 840+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="TollgateWebhooksBehind"}', value: 1}]}

  - name: TollgateDeadLetters
    interval: 1m
    input_series:
      - {series: 'tollgate_dead_letters{cell="a",merchant="shop"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateDeadLetters"}', value: 1}]}

  - name: TollgateProcessDown
    interval: 1m
    input_series:
      - {series: 'up{job="tollgate-cells",instance="a:1"}', values: 1 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateProcessDown"}', value: 1}]}

  - name: TollgateConfigRefused
    interval: 1m
    input_series:
      - {series: 'tollgate_config_stale', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TollgateConfigRefused"}', value: 1}]}

  - name: TollgateCommitsFailing
    interval: 1m
    input_series:
      - {series: 'tollgate_store_failed_commits_total', values: 0+4x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateCommitsFailing"}', value: 1}]}

  - name: TollgateDatabaseSlow
    interval: 1m
    input_series:
      - {series: 'tollgate_store_commit_duration_seconds_bucket{le="0.5"}', values: 0+5x30}
      - {series: 'tollgate_store_commit_duration_seconds_bucket{le="2"}', values: 0+9x30}
      - {series: 'tollgate_store_commit_duration_seconds_bucket{le="+Inf"}', values: 0+9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="TollgateDatabaseSlow"}', value: 1}]}

  - name: TollgateBacklogUncounted
    interval: 1m
    input_series:
      - {series: 'tollgate_backlog_counted_timestamp_seconds{cell="a"}', values: -600x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="TollgateBacklogUncounted"}', value: 1}]}

  - name: TollgateTransfersStuck
    interval: 1m
    input_series:
      - {series: 'tollgate_crossing_transfers_oldest_seconds{cell="a"}', values: 240+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="TollgateTransfersStuck"}', value: 1}]}

  - name: TollgatePartitionsInDoubt
    interval: 1m
    input_series:
      - {series: 'tollgate_partitions{cell="a",state="restored"}', values: 256x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgatePartitionsInDoubt"}', value: 1}]}

  - name: TollgateTrafficCrossesCells
    interval: 1m
    input_series:
      - {series: 'tollgate_cross_cell_transfers_total', values: 0+20x30}
      - {series: 'tollgate_cell_requests_total', values: 0+1000x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="TollgateTrafficCrossesCells"}', value: 1}]}

  - name: TollgateRedisDown
    interval: 1m
    input_series:
      - {series: 'tollgate_redis_up', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateRedisDown"}', value: 1}]}

  - name: TollgateRedisUnsteady
    interval: 1m
    input_series:
      - {series: 'tollgate_redis_outages_total', values: 0+1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TollgateRedisUnsteady"}', value: 1}]}

  - name: TollgateChargeBooksAwaited
    interval: 1m
    input_series:
      - {series: 'tollgate_charge_books_awaited', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateChargeBooksAwaited"}', value: 1}]}

  - name: TollgateRequestsFailing
    interval: 1m
    input_series:
      - {series: 'tollgate_requests_total{route="/v1/",status="2xx"}', values: 0+90x30}
      - {series: 'tollgate_requests_total{route="/v1/",status="5xx"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateRequestsFailing"}', value: 1}]}

  - name: TollgateNoncesNearlyFull
    interval: 1m
    input_series:
      - {series: 'tollgate_nonces', values: 900x30}
      - {series: 'tollgate_nonces_capacity', values: 1000x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateNoncesNearlyFull"}', value: 1}]}

  - name: TollgateCellNearCapacity
    interval: 1m
    input_series:
      - {series: 'tollgate_cell_load{cell="a"}', values: 0.85x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateCellNearCapacity"}', value: 1}]}

  - name: TollgateSheddingPayments
    interval: 1m
    input_series:
      - {series: 'tollgate_shed_total{cell="a",priority="payment",reason="full"}', values: 0+5x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateSheddingPayments"}', value: 1}]}

  - name: TollgateNonCoreRoutesOff
    interval: 1m
    input_series:
      - {series: 'tollgate_non_core_off', values: 1x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="TollgateNonCoreRoutesOff"}', value: 1}]}

  - name: TollgateInstanceUnwell
    interval: 1m
    input_series:
      - {series: 'tollgate_upstream_weight{cell="a",upstream="a:1",canary="false"}', values: 0x30}
      - {series: 'tollgate_upstream_weight{cell="a",upstream="a:2",canary="false"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="TollgateInstanceUnwell"}', value: 1}]}

  - name: TollgateCellDown
    interval: 1m
    input_series:
      - {series: 'tollgate_upstream_weight{cell="a",upstream="a:1",canary="false"}', values: 1 0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="TollgateCellDown"}', value: 1}]}

  - name: TollgateCanaryRolledBack
    interval: 1m
    input_series:
      - {series: 'tollgate_canary_rolled_back{cell="a"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateCanaryRolledBack"}', value: 1}]}

  - name: TollgateMoneyAtStake
    interval: 1m
    input_series:
      - {series: 'tollgate_open_cases{cell="a",priority="P0"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="TollgateMoneyAtStake"}', value: 1}]}

  - name: TollgatePaymentsUnconfirmed
    interval: 1m
    input_series:
      - {series: 'tollgate_oldest_open_case_seconds{cell="a",priority="P1"}', values: 1800+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgatePaymentsUnconfirmed"}', value: 1}]}

  - name: TollgateCasesNeglected
    interval: 1m
    input_series:
      - {series: 'tollgate_oldest_open_case_seconds{cell="a",priority="P3"}', values: 259200+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateCasesNeglected"}', value: 1}]}

  - name: TollgateStatementMissing
    interval: 1m
    input_series:
      - {series: 'tollgate_missing_statements{channel="bank"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="TollgateStatementMissing"}', value: 1}]}

  - name: TollgateSettlementBehind
    interval: 1m
    input_series:
      - {series: 'tollgate_settlement_lag_seconds', values: 11000+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="TollgateSettlementBehind"}', value: 1}]}

  - name: TollgateAuditUnsigned
    interval: 1m
    input_series:
      - {series: 'tollgate_audit_signing_fails{cell="a"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="TollgateAuditUnsigned"}', value: 1}]}
