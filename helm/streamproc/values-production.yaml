# Everything on, for a Strimzi cluster on EKS. Copy this file and put in your own names.
image:
  repository: registry.example.com/streamproc

kafka:
  bootstrap: main-kafka-bootstrap.kafka:9093
  namespace: evals.
  sasl:
    mechanism: scram-sha-512
    username: streamproc
    password: {name: kafka-user}
  tls:
    ca: {name: kafka-ca}

env:
  STREAMPROC_JUDGE_DAILY_BUDGET_USD: 200
  STREAMPROC_JUDGE_TPM: 1000000

policy:
  gates:
    max_latency_ms: 8000

aws:
  archive: s3://example-streamproc/archive

roles:
  archive:
    enabled: true
  forward:
    enabled: true
    destinations: [otlp]
    env:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.monitoring:4318

stateStorageClass: gp3

# The outputs of deploy/cloudformation.yaml.
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/streamproc-pipeline
setup:
  serviceAccount:
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/streamproc-setup

keda: {enabled: true}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboards: {enabled: true}

networkPolicy:
  enabled: true
  apiFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: ingress}
  egress:
    - ports: [{port: 443}, {port: 4318}, {port: 9093}]

ingress:
  enabled: true
  host: evals.example.com
  tlsSecret: evals-tls
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 16m # the API's limit; ingress-nginx defaults to 1m

strimzi:
  enabled: true
  cluster: main
