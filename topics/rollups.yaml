description: Each writer's running totals for an hour, application, prompt version, model version and policy.
key: the JSON array [policy_id, prompt_version, model_version, hour, writer]
schema: rollup.json
compacted: true
producers: [groups]
consumers: [store, applications]
