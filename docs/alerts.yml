# Prometheus alert rules for brimful. List this file under `rule_files`.
# Each window holds several samples at Prometheus's default of one scrape a minute.
groups:
  - name: brimful
    rules:
      - alert: BrimfulPoolSaturated
        expr: |
          avg_over_time(brimful_active_tasks[5m]) / brimful_max_threads > 0.9
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} is using over 90% of max_threads. Add threads or instances."

      - alert: BrimfulQueueBacklog
        expr: |
          avg_over_time(brimful_queued_tasks[5m]) / (brimful_queue_capacity_tasks > 0) > 0.8
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The queue of pool {{ $labels.pool }} is over 80% full. Overflow is near."

      - alert: BrimfulRejectingTasks
        expr: |
          (
              sum without (placement) (rate(brimful_submissions_total{placement=~"rejected|discarded"}[5m]))
            + sum without (fate) (rate(brimful_tasks_total{fate=~"evicted|expired"}[5m]))
          ) / sum without (placement) (rate(brimful_submissions_total[5m])) > 0.01
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Pool {{ $labels.pool }} is turning away over 1% of its tasks."

      - alert: BrimfulTaskStuck
        expr: brimful_stuck_tasks > 0
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} has a task running past stuck_after. Run brimful status."

      - alert: BrimfulReloadFailed
        expr: brimful_last_reload_successful == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The last reload was refused, and a restart may fail too. Run brimful check."

      - alert: BrimfulStoredJobsAgeing
        expr: brimful_backlog_age_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} has had a job stored for over 15 minutes. Run brimful jobs summary."

      - alert: BrimfulStoredJobsPilingUp
        expr: brimful_backlog_jobs > 10000 and deriv(brimful_backlog_jobs[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} is storing jobs faster than it runs them."

      - alert: BrimfulDeadJobs
        expr: brimful_dead_jobs > 0
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} has dead jobs. Run brimful jobs list --state dead."

      - alert: BrimfulStoreFailing
        expr: rate(brimful_store_errors_total[5m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The store of pool {{ $labels.pool }} is failing or full. The log has its error."

      - alert: BrimfulJobsLost
        expr: increase(brimful_lost_jobs_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Pool {{ $labels.pool }} accepted jobs that it could neither finish nor store."
