description: Traces that passed the gates and were sampled or requested on demand, with their gate results. Holds unredacted text.
key: trace_id
schema: judge_job.json
partitions: fixed
retention_days: 7
producers: [gate, api]
consumers: [judge]
