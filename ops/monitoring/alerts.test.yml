# promtool test rules alerts.test.yml
# Each case is healthy for nine minutes, and then goes wrong.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="scorestream-worker", instance="a"}'
        values: 1x9 0x20
      - series: 'up{job="scorestream-worker", instance="b"}'
        values: 1x4 0x25
    alert_rule_test:
      - {alertname: ScorestreamNoWorker, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamNoWorker
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker is running."
              description: "The last line of a worker's log names the cause and the fix."
  - interval: 1m
    input_series:
      - series: 'scorestream_last_turn_timestamp_seconds{instance="a"}'
        values: 0+60x9 540x20
    alert_rule_test:
      - {alertname: ScorestreamWorkerStalled, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamWorkerStalled
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "Worker a is stuck."
              description: "Restart it. Its batch is replayed, and nothing is lost."
  - interval: 1m
    input_series:
      - series: 'scorestream_last_success_timestamp_seconds{instance="a"}'
        values: 0+60x9 540x20
      - series: 'scorestream_outages_total{instance="a"}'
        values: 0+1x9 39+30x20
    alert_rule_test:
      - {alertname: ScorestreamWorkerWaiting, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamWorkerWaiting
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "Worker a is waiting out an outage."
              description: "Its log's `waiting` line names the cause. It resumes by itself."
  - interval: 1m
    input_series:
      - series: 'scorestream_consumer_lag{instance="a"}'
        values: 90000-5000x9 50000+1000x20
    alert_rule_test:
      - {alertname: ScorestreamLagNotFalling, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamLagNotFalling
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A backlog of applications is not shrinking."
              description: "Add workers, up to one a partition, or see whether the database is the limit."
  - interval: 1m
    input_series:
      - series: 'scorestream_latency_seconds_bucket{le="2.5"}'
        values: 0+100x9 950+50x20
      - series: 'scorestream_latency_seconds_bucket{le="10.0"}'
        values: 0+100x30
      - series: 'scorestream_latency_seconds_bucket{le="+Inf"}'
        values: 0+100x30
    alert_rule_test:
      - {alertname: ScorestreamSlowDecisions, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamSlowDecisions
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Over 1% of batches take more than 2.5 seconds to answer."
              description: "Look at the lag, and at the database's commit time."
  - interval: 1m
    input_series:
      - series: 'scorestream_dead_letters_total{code="invalid_value"}'
        values: 0+5x9 145+100x20
      - series: 'scorestream_dead_letters_total{code="too_large"}'
        values: 0+5x30
      - series: 'scorestream_messages_total'
        values: 0+1000x30
    alert_rule_test:
      - {alertname: ScorestreamDeadLetters, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamDeadLetters
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, code: invalid_value}
            exp_annotations:
              summary: "Over 1% of messages are dead letters with the code invalid_value."
              description: "Mend the sender or the model, and then run `scorestream redrive`."
  - interval: 1m
    input_series:
      - series: 'scorestream_repeats_total'
        values: 0+100x9 1800+900x20
      - series: 'scorestream_messages_total'
        values: 0+1000x30
    alert_rule_test:
      - {alertname: ScorestreamManyRepeats, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamManyRepeats
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Over a quarter of messages are repeats."
              description: "Unless offsets were rewound, a sender is retrying or reusing event ids."
  - interval: 1m
    input_series:
      - series: 'scorestream_outbox_oldest_age_seconds{instance="a"}'
        values: 1x9 60+60x20
    alert_rule_test:
      - {alertname: ScorestreamOutboxNotPublished, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamOutboxNotPublished
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Decisions have waited over two minutes to be published."
              description: "Consumers lack underwriters' and HTTP decisions. Start a worker, or mend Kafka."
  - interval: 1m
    input_series:
      - series: 'scorestream_turned_away_total{instance="a"}'
        values: 0 3x8 4+50x20
    alert_rule_test:
      - {alertname: ScorestreamRequestsTurnedAway, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamRequestsTurnedAway
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "HTTP servers keep answering 503 because too many requests are in flight."
              description: "Add servers or processes, or see whether the database is the limit."
  - interval: 1m
    input_series:
      - series: 'scorestream_monitor_alert{instance="a", model="loan", version="1", kind="missing", subject="income"}'
        values: 0x9 1x20
      - series: 'scorestream_monitor_alert{instance="b", model="loan", version="1", kind="missing", subject="income"}'
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: ScorestreamModelAlert, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamModelAlert
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, model: loan, version: "1", kind: missing, subject: income}
            exp_annotations:
              summary: "The monitor raised missing income for loan."
              description: "Run `scorestream report monitoring` on the model."
  - interval: 1m
    input_series:
      - series: 'scorestream_monitor_database_up{instance="a"}'
        values: 1x9 0x20
    alert_rule_test:
      - {alertname: ScorestreamMonitorDown, eval_time: 9m, exp_alerts: []}
      - alertname: ScorestreamMonitorDown
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No monitor is running and able to read the database."
              description: "Scoring goes on, but drift is not watched. See the monitor's log."
