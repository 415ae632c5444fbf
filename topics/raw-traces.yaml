description: Traces as applications send them. Holds unredacted text.
key: any or none; key by trace_id if a trace's content can change
schema: eval_trace.json
retention_days: 7
producers: [applications, api, publish, replay, assemble]
consumers: [gate, archive, replay]
