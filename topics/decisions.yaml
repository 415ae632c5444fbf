description: A decision for every valid trace.
key: run_group_id, or trace_id when that is empty
schema: decision.json
partitions: fixed
retention_days: 7
producers: [gate, judge, api, replay, store]
consumers: [groups, store, archive, forward, applications]
