groups:
  - name: scorestream
    rules:
      - alert: ScorestreamNoWorker
        expr: >-
          absent(up{job="scorestream-worker"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running."
          description: "The last line of a worker's log names the cause and the fix."
      - alert: ScorestreamWorkerStalled
        expr: >-
          time() - scorestream_last_turn_timestamp_seconds > 90
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} is stuck."
          description: "Restart it. Its batch is replayed, and nothing is lost."
      - alert: ScorestreamWorkerWaiting
        expr: >-
          time() - scorestream_last_success_timestamp_seconds > 60
          and rate(scorestream_outages_total[2m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} is waiting out an outage."
          description: "Its log's `waiting` line names the cause. It resumes by itself."
      - alert: ScorestreamLagNotFalling
        expr: >-
          sum(scorestream_consumer_lag) > 10000 and sum(deriv(scorestream_consumer_lag[5m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A backlog of applications is not shrinking."
          description: "Add workers, up to one a partition, or see whether the database is the limit."
      - alert: ScorestreamSlowDecisions
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(scorestream_latency_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of batches take more than 2.5 seconds to answer."
          description: "Look at the lag, and at the database's commit time."
      - alert: ScorestreamDeadLetters
        expr: >-
          sum by (code) (rate(scorestream_dead_letters_total[5m]))
          / scalar(sum(rate(scorestream_messages_total[5m]))) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of messages are dead letters with the code {{ $labels.code }}."
          description: "Mend the sender or the model, and then run `scorestream redrive`."
      - alert: ScorestreamManyRepeats
        expr: >-
          sum(rate(scorestream_repeats_total[5m])) / sum(rate(scorestream_messages_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of messages are repeats."
          description: "Unless offsets were rewound, a sender is retrying or reusing event ids."
      - alert: ScorestreamOutboxNotPublished
        expr: >-
          max(scorestream_outbox_oldest_age_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Decisions have waited over two minutes to be published."
          description: "Consumers lack underwriters' and HTTP decisions. Start a worker, or mend Kafka."
      - alert: ScorestreamRequestsTurnedAway
        expr: >-
          sum(rate(scorestream_turned_away_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "HTTP servers keep answering 503 because too many requests are in flight."
          description: "Add servers or processes, or see whether the database is the limit."
      - alert: ScorestreamModelAlert
        expr: >-
          max by (model, version, kind, subject) (scorestream_monitor_alert) == 1
        labels: {severity: warning}
        annotations:
          summary: "The monitor raised {{ $labels.kind }} {{ $labels.subject }} for {{ $labels.model }}."
          description: "Run `scorestream report monitoring` on the model."
      - alert: ScorestreamMonitorDown
        expr: >-
          absent(scorestream_monitor_database_up == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No monitor is running and able to read the database."
          description: "Scoring goes on, but drift is not watched. See the monitor's log."
