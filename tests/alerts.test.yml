# Run with `promtool test rules`. In each case the series called "bad" fires, and "good" does not.
# Samples come once a minute, which is Prometheus's default.
rule_files: [../docs/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'brimful_active_tasks{pool="bad"}', values: 8x60 }
      - { series: 'brimful_active_tasks{pool="good"}', values: 7x60 }
      - { series: 'brimful_max_threads{pool="bad"}', values: 8x60 }
      - { series: 'brimful_max_threads{pool="good"}', values: 8x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulPoolSaturated
        exp_alerts:
          - exp_labels: { pool: bad, severity: warning }
            exp_annotations:
              summary: "Pool bad is using over 90% of max_threads. Add threads or instances."
  - interval: 1m
    input_series:
      - { series: 'brimful_queued_tasks{pool="bad"}', values: 90x60 }
      - { series: 'brimful_queued_tasks{pool="good"}', values: 1x60 }
      - { series: 'brimful_queue_capacity_tasks{pool="bad"}', values: 100x60 }
      - { series: 'brimful_queue_capacity_tasks{pool="good"}', values: 0x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulQueueBacklog
        exp_alerts:
          - exp_labels: { pool: bad, severity: warning }
            exp_annotations:
              summary: "The queue of pool bad is over 80% full. Overflow is near."
  - interval: 1m
    input_series:
      - { series: 'brimful_submissions_total{pool="bad",placement="accepted"}', values: 0+1000x60 }
      - { series: 'brimful_submissions_total{pool="good",placement="accepted"}', values: 0+1000x60 }
      - { series: 'brimful_submissions_total{pool="bad",placement="rejected"}', values: 0+7x60 }
      - { series: 'brimful_submissions_total{pool="good",placement="rejected"}', values: 0+7x60 }
      - { series: 'brimful_tasks_total{pool="bad",fate="expired"}', values: 0+7x60 }
      - { series: 'brimful_tasks_total{pool="good",fate="expired"}', values: 0x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulRejectingTasks
        exp_alerts:
          - exp_labels: { pool: bad, severity: critical }
            exp_annotations:
              summary: "Pool bad is turning away over 1% of its tasks."
  - interval: 1m
    input_series:
      - { series: 'brimful_last_reload_successful{job="bad"}', values: 1x4 0x50 }
      - { series: 'brimful_last_reload_successful{job="good"}', values: 0x4 1x50 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulReloadFailed
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: "The last reload was refused, and a restart may fail too. Run brimful check."
  - interval: 1m
    input_series:
      - { series: 'brimful_backlog_age_seconds{pool="bad"}', values: 900+15x60 }
      - { series: 'brimful_backlog_age_seconds{pool="good"}', values: 60x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulStoredJobsAgeing
        exp_alerts:
          - exp_labels: { pool: bad, severity: warning }
            exp_annotations:
              summary: "Pool bad has had a job stored for over 15 minutes. Run brimful jobs summary."
  - interval: 1m
    input_series:
      - { series: 'brimful_backlog_jobs{pool="bad"}', values: 20000+10x60 }
      - { series: 'brimful_backlog_jobs{pool="good"}', values: 20000-10x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulStoredJobsPilingUp
        exp_alerts:
          - exp_labels: { pool: bad, severity: warning }
            exp_annotations:
              summary: "Pool bad is storing jobs faster than it runs them."
  - interval: 1m
    input_series:
      - { series: 'brimful_dead_jobs{pool="bad"}', values: 1x60 }
      - { series: 'brimful_dead_jobs{pool="good"}', values: 0x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulDeadJobs
        exp_alerts:
          - exp_labels: { pool: bad, severity: warning }
            exp_annotations:
              summary: "Pool bad has dead jobs. Run brimful jobs list --state dead."
  - interval: 1m
    input_series:
      - { series: 'brimful_store_errors_total{pool="bad"}', values: 0+3x60 }
      - { series: 'brimful_store_errors_total{pool="good"}', values: 0x5 1x55 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulStoreFailing
        exp_alerts:
          - exp_labels: { pool: bad, severity: critical }
            exp_annotations:
              summary: "The store of pool bad is failing or full. The log has its error."
  - interval: 1m
    input_series:
      - { series: 'brimful_lost_jobs_total{pool="bad"}', values: 0x5 1x55 }
      - { series: 'brimful_lost_jobs_total{pool="good"}', values: 0x60 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulJobsLost
        exp_alerts:
          - exp_labels: { pool: bad, severity: critical }
            exp_annotations:
              summary: "Pool bad accepted jobs that it could neither finish nor store."
  - interval: 1m
    input_series:
      - { series: 'brimful_stuck_tasks{pool="bad"}', values: 0x5 1x55 }
      - { series: 'brimful_stuck_tasks{pool="good"}', values: 1x5 0x55 }
    alert_rule_test:
      - eval_time: 10m
        alertname: BrimfulTaskStuck
        exp_alerts:
          - exp_labels: { pool: bad, severity: warning }
            exp_annotations:
              summary: "Pool bad has a task running past stuck_after. Run brimful status."
