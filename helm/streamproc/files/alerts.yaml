# Prometheus alert rules. docs/operations/runbook.md has an entry for each, under its name.
# A labelled counter first appears at 1, which increase() misses, so some rules also look for a new series.
groups:
  - name: streamproc-pipeline
    rules:
      - alert: StreamprocLagging
        # The judge waits for quota by design, and has StreamprocJobsUnjudged.
        expr: max by (role) (streamproc_oldest_waiting_seconds{job="streamproc",role!="judge"}) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} role is more than 5 minutes behind.

      - alert: StreamprocBacklogNearRetention
        # Half of the 7 days that the roles' source topics keep.
        # A stopped role reports nothing, so its last checkpoint gives the age.
        expr: |
          max by (role) (streamproc_oldest_waiting_seconds{job="streamproc"}) > 3.5 * 86400
          or time() - max by (role) (last_over_time(streamproc_last_checkpoint_timestamp_seconds{job="streamproc"}[7d]))
            > 3.5 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.role }} role has records older than half the retention.

      - alert: StreamprocRecordsDeletedUnread
        expr: |
          sum by (role) (
            increase(streamproc_deleted_unread_records_total{job="streamproc"}[1h]) > 0
            or streamproc_deleted_unread_records_total{job="streamproc"} > 0
              unless streamproc_deleted_unread_records_total{job="streamproc"} offset 1h
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records before the {{ $labels.role }} role read them.

      - alert: StreamprocRoleStalled
        expr: max by (role) (time() - streamproc_last_checkpoint_timestamp_seconds{job="streamproc"}) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A {{ $labels.role }} worker has committed nothing for 10 minutes.

      - alert: StreamprocRoleMissing
        # A role that ran in the last day and holds no partition; or no gate at all, however long ago.
        expr: |
          (
            group by (role) (last_over_time(streamproc_role_restarts_total{job="streamproc"}[1d]))
            or label_replace(vector(1), "role", "gate", "", "")
          )
          unless sum by (role) (streamproc_assigned_partitions{job="streamproc"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No worker is running the {{ $labels.role }} role.

      - alert: StreamprocDeadLetters
        expr: |
          sum by (role, reason) (
            increase(streamproc_dead_letters_total{job="streamproc"}[15m]) > 0
            or streamproc_dead_letters_total{job="streamproc"} > 0
              unless streamproc_dead_letters_total{job="streamproc"} offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} role is sending records to dead-letters ({{ $labels.reason }}).

      - alert: StreamprocStoreFailing
        expr: sum(rate(streamproc_store_failures_total{job="streamproc"}[2m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Writes to the store have been failing for 10 minutes.

      - alert: StreamprocArchiveFailing
        expr: sum by (operation) (rate(streamproc_archive_failures_total{job="streamproc"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An operation on the archive ({{ $labels.operation }}) has been failing for 15 minutes.

  - name: streamproc-judge
    rules:
      - alert: StreamprocJudgePaused
        expr: max by (model) (streamproc_judge_paused{job="streamproc"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An outage or configuration error has stopped calls to {{ $labels.model }}.

      - alert: StreamprocJudgeErrors
        expr: |
          sum by (model) (
            rate(streamproc_judge_calls_total{job="streamproc",outcome!="answered"}[5m])
            or rate(streamproc_judge_invalid_replies_total{job="streamproc"}[5m])
          )
          / sum by (model) (rate(streamproc_judge_calls_total{job="streamproc"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of calls to {{ $labels.model }} give no usable sample.

      - alert: StreamprocBudgetRunningOut
        # Pacing ends each day near the cap, so this compares the spend with the time of day.
        expr: |
          max(streamproc_judge_spent_today_usd{job="streamproc"})
          / min(streamproc_judge_daily_budget_usd{job="streamproc"} > 0)
          > time() % 86400 / 86400 + 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The judge's spend is more than 6 hours ahead of its daily budget.

      - alert: StreamprocJobsUnjudged
        expr: |
          sum by (outcome) (
            rate(streamproc_judge_jobs_ended_total{job="streamproc",outcome=~"budget_spent|deadline_exceeded"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sampled traces are ending UNJUDGED ({{ $labels.outcome }}).

  - name: streamproc-quality
    rules:
      - alert: StreamprocAlertWebhookFailing
        expr: sum(rate(streamproc_alert_posts_total{job="streamproc",outcome="failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Posts to the alert webhook are failing.

      - alert: StreamprocQualityDrift
        expr: |
          max by (application, prompt_version, model_version, policy_id) (streamproc_pass_rate_drop{job="streamproc"})
          > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pass rate of {{ $labels.prompt_version }} is more than 2 points under its baseline.

      - alert: StreamprocApplicationDrift
        expr: |
          max by (application) (streamproc_application_pass_rate_drop{job="streamproc"}) > 0.02
          unless on (application) streamproc_pass_rate_drop{job="streamproc"} > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pass rate of application "{{ $labels.application }}" is more than 2 points under its baseline.
