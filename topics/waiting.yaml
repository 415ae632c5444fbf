description: Internal. A notice for each judge job, so that the gate pass rate is exact while the judge has a backlog, and for each trace that became a dead letter.
key: as on decisions
schema: waiting_notice.json
partitions: fixed
retention_days: 7
producers: [gate, judge, assemble]
consumers: [groups, archive]
