{{/* "true" if Kafka connections are encrypted. */}}
{{- define "streamproc.kafkaTls" -}}
{{- with .Values.kafka -}}
{{- if eq (toString .tls.enabled) "auto" -}}
{{ not (empty (or .sasl.mechanism .tls.ca.name .tls.clientSecret)) }}
{{- else -}}
{{ .tls.enabled }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The variables that have values of their own in values.yaml, as YAML. */}}
{{- define "streamproc.plainSettings" -}}
{{- with $.Values.kafka }}
STREAMPROC_KAFKA: {{ .bootstrap | quote }}
STREAMPROC_NAMESPACE: {{ .namespace | quote }}
STREAMPROC_PARTITIONS: {{ .partitions | int | quote }}
STREAMPROC_KAFKA_TLS: {{ include "streamproc.kafkaTls" $ | quote }}
{{- if .sasl.mechanism }}
STREAMPROC_KAFKA_SASL: {{ .sasl.mechanism }}
{{- end }}
{{- if .sasl.username }}
STREAMPROC_KAFKA_USERNAME: {{ .sasl.username | quote }}
{{- end }}
{{- if .tls.ca.name }}
STREAMPROC_KAFKA_CA_FILE: /etc/streamproc/kafka-ca/{{ .tls.ca.key }}
{{- end }}
{{- if .tls.clientSecret }}
STREAMPROC_KAFKA_CERT_FILE: /etc/streamproc/kafka-client/tls.crt
STREAMPROC_KAFKA_KEY_FILE: /etc/streamproc/kafka-client/tls.key
{{- end }}
{{- end }}
STREAMPROC_STORE: dynamodb://{{ $.Values.aws.table }}
{{- with $.Values.aws.archive }}
STREAMPROC_ARCHIVE: {{ . | quote }}
{{- end }}
AWS_REGION: {{ $.Values.aws.region | quote }}
{{- end }}

{{/* A container's `env`. Takes (list $ WORKLOAD OWN_VARIABLES). */}}
{{- define "streamproc.env" -}}
{{- $ := first . -}}
{{- $workload := index . 1 -}}
{{- $declared := $.Files.Get "files/declared.yaml" | fromYaml -}}
{{- $managed := merge (include "streamproc.plainSettings" $ | fromYaml) (last .) -}}
{{- /* MSK rejects a connection whose principal changes, and the default session name contains the time. */ -}}
{{- $plain := mergeOverwrite (dict "AWS_ROLE_SESSION_NAME" "streamproc") $.Values.env ($workload.env | default dict) -}}
{{- $secret := mergeOverwrite (dict) (deepCopy $.Values.secretEnv) ($workload.secretEnv | default dict) -}}
{{- with $.Values.kafka.sasl.password }}{{ if .name }}{{ $_ := set $secret "STREAMPROC_KAFKA_PASSWORD" . }}{{ end }}{{ end -}}
{{- range $name := keys $plain $secret }}
  {{- if and (hasPrefix "STREAMPROC_" $name) (not (has $name $declared.settings)) }}
    {{- fail (printf "%s is not a setting; docs/reference/settings.md lists them" $name) }}
  {{- else if hasKey $managed $name }}
    {{- fail (printf "%s is set by the chart; values.yaml has a value for it" $name) }}
  {{- else if and (hasKey $plain $name) (has $name $declared.secretSettings) }}
    {{- fail (printf "%s is a secret: name its Secret under secretEnv" $name) }}
  {{- end }}
{{- end }}
{{- range $name, $value := merge $managed $plain }}
{{- /* toJson keeps 2000000 from becoming 2e+06. */}}
- name: {{ $name }}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- range $name, $reference := $secret }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: {{ toJson $reference }}
{{- end }}
{{- end }}
