# docs/operations/deploying.md walks through these, and values-production.yaml turns everything on.

image:
  # Build deploy/Dockerfile and push it to your own registry.
  repository: localhost/streamproc
  tag: "" # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  bootstrap: kafka:9092
  # Put before every topic and consumer group name, such as "evals."
  namespace: ""
  # The most workers that a role can use. Tables depend on it, so choose it before installing: docs/operations/sizing.md.
  partitions: 12
  sasl:
    mechanism: "" # plain, scram-sha-256, scram-sha-512 or msk-iam
    username: ""
    password: {name: "", key: password} # a Secret
  tls:
    enabled: auto # on with SASL or a certificate; or true, or false
    ca: {name: "", key: ca.crt} # a Secret; without one, the system's authorities
    clientSecret: "" # a Secret with tls.crt and tls.key, for mutual TLS

aws:
  region: us-east-1
  table: llm-eval-decisions
  # s3://BUCKET/PREFIX, for whole traces, search and slices; it goes with roles.archive.enabled. docs/reference/archive.md.
  archive: ""

# Any other variable of docs/reference/settings.md, for every pod. Gates and judges must agree on the judge's settings.
#   STREAMPROC_JUDGE_DAILY_BUDGET_USD: 200
env: {}
# Variables that come from Secrets.
#   OPENAI_API_KEY: {name: openai, key: api-key}
secretEnv: {}

# The policy (docs/reference/policy.md), as a map or with --set-file policy=policy.yaml. A change rolls the pods.
policy: null
# Files that the policy names, such as a rubric, by file name.
policyFiles: {}

# Stops the roles and keeps everything else. Traces wait in Kafka.
paused: false

# A role or the API may also have its own env, secretEnv, nodeSelector, tolerations, affinity and priorityClassName.
# With KEDA, a role grows from `replicas` to `maxReplicas`, by one for each `lagPerReplica` waiting records.
# A worker uses about one core at most, so add replicas rather than CPU. docs/operations/sizing.md has the measurements.
roles:
  gate:
    enabled: true
    replicas: 2
    maxReplicas: 12
    lagPerReplica: 100000
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 512Mi}
  judge:
    enabled: true
    replicas: 1
    maxReplicas: 3 # more workers share the same quota
    lagPerReplica: 50000
    stateSize: 5Gi
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 1Gi}
  groups:
    enabled: true
    replicas: 1
    maxReplicas: 12
    lagPerReplica: 200000
    stateSize: 10Gi
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 1Gi}
  store:
    enabled: true
    replicas: 2
    maxReplicas: 12
    lagPerReplica: 50000
    resources:
      requests: {cpu: 250m, memory: 384Mi}
      limits: {memory: 1Gi} # judged decisions are larger than those measured
  archive:
    enabled: false
    replicas: 1
    maxReplicas: 6
    lagPerReplica: 200000
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 1536Mi} # compaction runs beside the writes
  assemble: # needed for OpenTelemetry input only
    enabled: true
    replicas: 1
    maxReplicas: 12
    lagPerReplica: 20000
    stateSize: 5Gi
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 1Gi}
  forward:
    enabled: false
    destinations: [] # otlp, langfuse, phoenix or opik, with their variables in env and secretEnv: docs/guides/destinations.md
    replicas: 1
    maxReplicas: 3
    lagPerReplica: 50000
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 512Mi}

api:
  enabled: true
  replicas: 2
  secretEnv:
    STREAMPROC_TOKENS: {name: streamproc-tokens, key: tokens}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1536Mi} # archive queries run in this process

# Without a class, table state is an emptyDir, which every new pod rebuilds from Kafka. With one, the roles that
# have a stateSize are StatefulSets, and a new pod reads only what it missed.
stateStorageClass: ""

# Runs `streamproc setup` before each install and upgrade.
setup:
  enabled: true
  serviceAccount:
    existing: ""
    annotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 384Mi}

serviceAccount:
  existing: "" # use this account instead of creating one
  annotations: {} # for IRSA, eks.amazonaws.com/role-arn

# A worker drains for up to 20 s.
terminationGracePeriodSeconds: 40

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraVolumes: []
extraVolumeMounts: []

keda:
  enabled: false

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  disabled: [] # names of alerts to leave out

dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"} # what Grafana's sidecar looks for

networkPolicy:
  enabled: false
  # NetworkPolicy peers. A port with none is closed.
  apiFrom:
    - podSelector: {}
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Egress rules for Kafka, AWS and the judge; DNS is added. With none, egress is not limited.
  egress: []

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: "" # without one, the controller's own certificate
  annotations: {} # raise the controller's request size limit to 16 MB, as values-production.yaml does

# KafkaTopic resources. The setup hook then leaves topics to Strimzi.
strimzi:
  enabled: false
  cluster: ""
  namespace: "" # where the Topic Operator watches; the release's by default
  replicas: 3
  config: {} # by topic, such as raw-traces: {retention.ms: "86400000"}
