# promtool test rules tests/deploy/alert_cases.yaml
# A check with no exp_alerts expects silence.
rule_files: [../../helm/streamproc/files/alerts.yaml]
tests:
  - name: a short delay is fine, and so is the judge's wait for quota
    interval: 1m
    input_series:
      - {series: 'streamproc_oldest_waiting_seconds{job="streamproc",role="gate"}', values: 400x5 2x10 400x20}
      - {series: 'streamproc_oldest_waiting_seconds{job="streamproc",role="judge"}', values: 9000x40}
    alert_rule_test:
      - {alertname: StreamprocLagging, eval_time: 12m}
      - alertname: StreamprocLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, role: gate}
            exp_annotations: {summary: The gate role is more than 5 minutes behind.}

  - name: three days of backlog, then four
    interval: 1m
    input_series:
      - {series: 'streamproc_oldest_waiting_seconds{job="streamproc",role="store"}', values: 259200x10 345600x10}
    alert_rule_test:
      - {alertname: StreamprocBacklogNearRetention, eval_time: 10m}
      - alertname: StreamprocBacklogNearRetention
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, role: store}
            exp_annotations: {summary: The store role has records older than half the retention.}

  - name: two workers stop just short of 3.5 days after their last checkpoints, and one is replaced
    interval: 1m
    input_series:
      - {series: 'streamproc_last_checkpoint_timestamp_seconds{job="streamproc",role="gate"}', values: "-301200"}
      - {series: 'streamproc_last_checkpoint_timestamp_seconds{job="streamproc",role="store",pod="a"}', values: "-301200"}
      - {series: 'streamproc_last_checkpoint_timestamp_seconds{job="streamproc",role="store",pod="b"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: StreamprocBacklogNearRetention, eval_time: 20m}
      - alertname: StreamprocBacklogNearRetention
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, role: gate}
            exp_annotations: {summary: The gate role has records older than half the retention.}

  - name: a loss that is counted before the first scrape
    interval: 1m
    input_series:
      - {series: 'streamproc_deleted_unread_records_total{job="streamproc",role="gate"}', values: 500x90}
      - {series: 'streamproc_deleted_unread_records_total{job="streamproc",role="store"}', values: 0x90}
    alert_rule_test:
      - alertname: StreamprocRecordsDeletedUnread
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, role: gate}
            exp_annotations: {summary: Kafka deleted records before the gate role read them.}
      - {alertname: StreamprocRecordsDeletedUnread, eval_time: 80m}

  - name: checkpoints stop after 20 minutes
    interval: 1m
    input_series:
      - {series: 'streamproc_last_checkpoint_timestamp_seconds{job="streamproc",role="groups"}', values: 0+60x20 1200x20}
    alert_rule_test:
      - {alertname: StreamprocRoleStalled, eval_time: 25m}
      - alertname: StreamprocRoleStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, role: groups}
            exp_annotations: {summary: A groups worker has committed nothing for 10 minutes.}

  - name: the store's only worker goes away
    interval: 1m
    input_series:
      - {series: 'streamproc_assigned_partitions{job="streamproc",role="gate"}', values: 12x60}
      - {series: 'streamproc_assigned_partitions{job="streamproc",role="store"}', values: 36x20 stale}
      - {series: 'streamproc_role_restarts_total{job="streamproc",role="store"}', values: 0x20 stale}
    alert_rule_test:
      - {alertname: StreamprocRoleMissing, eval_time: 25m}
      - alertname: StreamprocRoleMissing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, role: store}
            exp_annotations: {summary: No worker is running the store role.}

  - name: nothing ever started
    alert_rule_test:
      - alertname: StreamprocRoleMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, role: gate}
            exp_annotations: {summary: No worker is running the gate role.}

  - name: the first dead letter, a quiet spell, and a second
    interval: 1m
    input_series:
      - {series: 'streamproc_dead_letters_total{job="streamproc",role="gate",reason="schema"}', values: 1x40 2x5}
    alert_rule_test:
      - alertname: StreamprocDeadLetters
        eval_time: 1m
        exp_alerts: &dead-letters
          - exp_labels: {severity: warning, role: gate, reason: schema}
            exp_annotations: {summary: The gate role is sending records to dead-letters (schema).}
      - {alertname: StreamprocDeadLetters, eval_time: 30m}
      - {alertname: StreamprocDeadLetters, eval_time: 43m, exp_alerts: *dead-letters}

  - name: a brief outage of the store, then a long one
    interval: 1m
    input_series:
      - {series: 'streamproc_store_failures_total{job="streamproc"}', values: 0+10x3 30x15 40+10x20}
    alert_rule_test:
      - {alertname: StreamprocStoreFailing, eval_time: 12m}
      - alertname: StreamprocStoreFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Writes to the store have been failing for 10 minutes.}

  - name: a brief outage of the archive, then a long one
    interval: 1m
    input_series:
      - {series: 'streamproc_archive_failures_total{job="streamproc",operation="write"}', values: 0+10x3 30x15 40+10x25}
    alert_rule_test:
      - {alertname: StreamprocArchiveFailing, eval_time: 17m}
      - alertname: StreamprocArchiveFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, operation: write}
            exp_annotations: {summary: An operation on the archive (write) has been failing for 15 minutes.}

  - name: the judge pauses
    interval: 1m
    input_series:
      - {series: 'streamproc_judge_paused{job="streamproc",model="nova"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: StreamprocJudgePaused, eval_time: 10m}
      - alertname: StreamprocJudgePaused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, model: nova}
            exp_annotations: {summary: An outage or configuration error has stopped calls to nova.}

  - name: 6% of calls are throttled, and later 6% more are unreadable
    interval: 1m
    input_series:
      - {series: 'streamproc_judge_calls_total{job="streamproc",model="nova",outcome="answered"}', values: 0+94x45}
      - {series: 'streamproc_judge_calls_total{job="streamproc",model="nova",outcome="throttled"}', values: 0+6x45}
      - {series: 'streamproc_judge_invalid_replies_total{job="streamproc",model="nova",reason="x"}', values: 0x20 6+6x25}
    alert_rule_test:
      - {alertname: StreamprocJudgeErrors, eval_time: 20m}
      - alertname: StreamprocJudgeErrors
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, model: nova}
            exp_annotations: {summary: Over 10% of calls to nova give no usable sample.}

  - name: spend keeps pace with the day, then leaps
    interval: 1m
    input_series:
      - {series: 'streamproc_judge_daily_budget_usd{job="streamproc",instance="judge"}', values: 144x60}
      - {series: 'streamproc_judge_daily_budget_usd{job="streamproc",instance="gate"}', values: 0x60}
      - {series: 'streamproc_judge_spent_today_usd{job="streamproc",instance="judge"}', values: 0+0.1x30 70x30}
    alert_rule_test:
      - {alertname: StreamprocBudgetRunningOut, eval_time: 30m}
      - alertname: StreamprocBudgetRunningOut
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The judge's spend is more than 6 hours ahead of its daily budget.}

  - name: no budget is set
    interval: 4m
    input_series:
      - {series: 'streamproc_judge_daily_budget_usd{job="streamproc"}', values: Inf Inf Inf Inf Inf Inf}
      - {series: 'streamproc_judge_spent_today_usd{job="streamproc"}', values: 9000x5}
    alert_rule_test:
      - {alertname: StreamprocBudgetRunningOut, eval_time: 20m}

  - name: jobs are judged, until the budget is spent
    interval: 1m
    input_series:
      - {series: 'streamproc_judge_jobs_ended_total{job="streamproc",outcome="judged"}', values: 0+80x45}
      - {series: 'streamproc_judge_jobs_ended_total{job="streamproc",outcome="budget_spent"}', values: 0x20 9+9x25}
    alert_rule_test:
      - {alertname: StreamprocJobsUnjudged, eval_time: 20m}
      - alertname: StreamprocJobsUnjudged
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: budget_spent}
            exp_annotations: {summary: Sampled traces are ending UNJUDGED (budget_spent).}

  - name: one post to the webhook fails, then all do
    interval: 1m
    input_series:
      - series: 'streamproc_alert_posts_total{job="streamproc",outcome="failed"}'
        values: 0x5 1x20 2+1x20
    alert_rule_test:
      - {alertname: StreamprocAlertWebhookFailing, eval_time: 24m}
      - alertname: StreamprocAlertWebhookFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Posts to the alert webhook are failing.}

  - name: the pass rate wavers, then falls
    interval: 1m
    input_series:
      - series: 'streamproc_pass_rate_drop{job="streamproc",prompt_version="v2",model_version="m",policy_id="p"}'
        values: 0.01x20 0.08x20
    alert_rule_test:
      - {alertname: StreamprocQualityDrift, eval_time: 20m}
      - alertname: StreamprocQualityDrift
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, prompt_version: v2, model_version: m, policy_id: p}
            exp_annotations: {summary: The pass rate of v2 is more than 2 points under its baseline.}

  - name: one application falls across its versions, and another in one version
    interval: 1m
    input_series:
      - series: 'streamproc_application_pass_rate_drop{job="streamproc",application="shop"}'
        values: 0.01x20 0.08x20
      - series: 'streamproc_application_pass_rate_drop{job="streamproc",application="search"}'
        values: 0.08x40
      - series: 'streamproc_pass_rate_drop{job="streamproc",application="search",prompt_version="v2"}'
        values: 0.08x40
    alert_rule_test:
      - {alertname: StreamprocApplicationDrift, eval_time: 20m}
      - alertname: StreamprocApplicationDrift
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, application: shop}
            exp_annotations: {summary: The pass rate of application "shop" is more than 2 points under its baseline.}
