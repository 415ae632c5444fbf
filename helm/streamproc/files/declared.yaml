# Written by `make generate`.
settings: [STREAMPROC_KAFKA, STREAMPROC_NAMESPACE, STREAMPROC_PARTITIONS, STREAMPROC_KAFKA_SASL, STREAMPROC_KAFKA_USERNAME,
  STREAMPROC_KAFKA_PASSWORD, STREAMPROC_KAFKA_TLS, STREAMPROC_KAFKA_CA_FILE, STREAMPROC_KAFKA_CERT_FILE, STREAMPROC_KAFKA_KEY_FILE,
  STREAMPROC_KAFKA_KEY_PASSWORD, STREAMPROC_STORE, STREAMPROC_RETENTION_DAYS, STREAMPROC_ARCHIVE, STREAMPROC_ARCHIVE_FLUSH_S,
  STREAMPROC_PSEUDONYM_KEY, STREAMPROC_POLICY, STREAMPROC_JUDGE, TOOL_TIMEOUT_MS, RETRIEVAL_MIN_SCORE, MAX_LATENCY_MS, MAX_OUTPUT_TOKENS,
  STREAMPROC_JUDGE_TIMEOUT_S, AWS_REGION, OPENAI_BASE_URL, OPENAI_API_KEY, STREAMPROC_JUDGE_SAMPLE_RATE, STREAMPROC_JUDGE_DAILY_BUDGET_USD,
  STREAMPROC_JUDGE_DEADLINE_S, STREAMPROC_JUDGE_RPM, STREAMPROC_JUDGE_TPM, STREAMPROC_RISK_CPU_FRACTION, STREAMPROC_HTTP,
  STREAMPROC_TOKENS, STREAMPROC_SPAN_GRACE_S, STREAMPROC_SPAN_TIMEOUT_S, STREAMPROC_FORWARD, OTEL_EXPORTER_OTLP_ENDPOINT,
  OTEL_EXPORTER_OTLP_LOGS_ENDPOINT, OTEL_EXPORTER_OTLP_HEADERS, OTEL_EXPORTER_OTLP_LOGS_HEADERS, LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY,
  LANGFUSE_SECRET_KEY, PHOENIX_ENDPOINT, PHOENIX_API_KEY, OPIK_URL_OVERRIDE, OPIK_API_KEY, OPIK_WORKSPACE, OPIK_PROJECT_NAME,
  STREAMPROC_METRICS, STREAMPROC_ALERT_WEBHOOK, STREAMPROC_DATA_DIR, STREAMPROC_SESSION_TIMEOUT_S]
secretSettings: [STREAMPROC_KAFKA_PASSWORD, STREAMPROC_KAFKA_KEY_PASSWORD, STREAMPROC_PSEUDONYM_KEY, OPENAI_API_KEY, STREAMPROC_TOKENS,
  OTEL_EXPORTER_OTLP_HEADERS, OTEL_EXPORTER_OTLP_LOGS_HEADERS, LANGFUSE_SECRET_KEY, PHOENIX_API_KEY, OPIK_API_KEY, STREAMPROC_ALERT_WEBHOOK,
  AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_BEARER_TOKEN_BEDROCK]
sources:
  gate: [raw-traces]
  judge: [judge-jobs]
  groups: [decisions, waiting]
  store: [decisions, run-groups, rollups, feedback]
  archive: [raw-traces, decisions, waiting, feedback]
  assemble: [otlp-spans, trace-steps]
  forward: [decisions]
topics:
  assemble-changelog:
    partitions: fixed
    config: {cleanup.policy: 'compact,delete', retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4,
      message.timestamp.type: LogAppendTime, segment.bytes: '134217728', segment.ms: '86400000'}
  dead-letters:
    partitions: growable
    config: {cleanup.policy: delete, retention.ms: '2592000000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  decisions:
    partitions: fixed
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  feedback:
    partitions: growable
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  groups-changelog:
    partitions: fixed
    config: {cleanup.policy: 'compact,delete', retention.ms: '8640000000', max.message.bytes: '5242880', compression.type: lz4,
      message.timestamp.type: LogAppendTime, segment.bytes: '134217728', segment.ms: '86400000'}
  judge-changelog:
    partitions: fixed
    config: {cleanup.policy: 'compact,delete', retention.ms: '86400000', max.message.bytes: '5242880', compression.type: lz4,
      message.timestamp.type: LogAppendTime, segment.bytes: '134217728', segment.ms: '86400000'}
  judge-jobs:
    partitions: fixed
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  judge-usage:
    partitions: one
    config: {cleanup.policy: delete, retention.ms: '172800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  otlp-spans:
    partitions: fixed
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  raw-traces:
    partitions: growable
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  replay-receipts:
    partitions: one
    config: {cleanup.policy: delete, retention.ms: '2678400000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  rollups:
    partitions: growable
    config: {cleanup.policy: compact, retention.ms: '-1', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime,
      segment.bytes: '134217728', segment.ms: '86400000'}
  run-groups:
    partitions: growable
    config: {cleanup.policy: compact, retention.ms: '-1', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime,
      segment.bytes: '134217728', segment.ms: '86400000'}
  trace-steps:
    partitions: fixed
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
  waiting:
    partitions: fixed
    config: {cleanup.policy: delete, retention.ms: '604800000', max.message.bytes: '5242880', compression.type: lz4, message.timestamp.type: LogAppendTime}
