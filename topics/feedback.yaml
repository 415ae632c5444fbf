description: End users' feedback on traces. Holds unredacted text.
key: trace_id
schema: feedback.json
retention_days: 7
producers: [applications, api]
consumers: [store, archive]
