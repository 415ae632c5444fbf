{{- range $name, $workload := include "streamproc.workloads" . | fromYaml }}
{{- $isApi := eq $name "api" }}
{{- $own := dict "STREAMPROC_METRICS" "0.0.0.0:9464" "STREAMPROC_DATA_DIR" "/var/lib/streamproc" }}
{{- if $isApi }}{{ $_ := set $own "STREAMPROC_HTTP" "0.0.0.0:8080" }}{{ end }}
{{- if eq $name "forward" }}
{{- $destinations := join "," $workload.destinations | required "roles.forward.enabled needs roles.forward.destinations" }}
{{- $_ := set $own "STREAMPROC_FORWARD" $destinations }}
{{- end }}
{{- if eq $name "archive" }}{{ $_ := required "roles.archive.enabled needs aws.archive" $.Values.aws.archive }}{{ end }}
{{- if $.Values.policy }}{{ $_ := set $own "STREAMPROC_POLICY" "/etc/streamproc/policy/policy.yaml" }}{{ end }}
{{- $kind := include "streamproc.kind" (list $ $workload) }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata:
  {{- include "streamproc.metadata" (list $ $name (dict "app.kubernetes.io/component" $name)) | nindent 2 }}
spec:
  {{- if $isApi }}
  replicas: {{ $workload.replicas }}
  {{- else if not $.Values.keda.enabled }}
  replicas: {{ ternary 0 $workload.replicas $.Values.paused }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "streamproc.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- include "streamproc.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
        {{- range $label, $value := $.Values.podLabels }}
        {{ $label }}: {{ $value | quote }}
        {{- end }}
      annotations:
        {{- $policy := dict "checksum/policy" (list $.Values.policy $.Values.policyFiles | toJson | sha256sum) }}
        {{- merge $policy $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "streamproc.pod" (list $ $workload) | nindent 6 }}
      serviceAccountName: {{ include "streamproc.serviceAccountName" $ }}
      terminationGracePeriodSeconds: {{ $.Values.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "streamproc.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $name }}
      containers:
        - name: {{ $name }}
          {{- include "streamproc.container" (list $ $workload) | nindent 10 }}
          command: [streamproc]
          args: {{ ternary (list "api") (list "worker" $name) $isApi | toJson }}
          env:
            {{- include "streamproc.env" (list $ $workload $own) | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if $isApi }}
            - {name: http, containerPort: 8080}
          lifecycle:
            {{- /* Requests keep coming until the Service has dropped the pod. */}}
            preStop:
              sleep: {seconds: 5}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            {{- include "streamproc.volumeMounts" $ | nindent 12 }}
            - {name: state, mountPath: /var/lib/streamproc}
            {{- if $.Values.policy }}
            - {name: policy, mountPath: /etc/streamproc/policy, readOnly: true}
            {{- end }}
      volumes:
        {{- include "streamproc.volumes" $ | nindent 8 }}
        {{- if eq $kind "Deployment" }}
        - name: state
          emptyDir: {sizeLimit: {{ $workload.stateSize | default "64Mi" }}}
        {{- end }}
        {{- if $.Values.policy }}
        - name: policy
          configMap:
            name: {{ include "streamproc.name" $ }}-policy
        {{- end }}
  {{- if eq $kind "StatefulSet" }}
  serviceName: {{ include "streamproc.name" $ }}-metrics
  podManagementPolicy: Parallel
  {{- /* The volumes are copies of the changelog, and may hold trace text. */}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ $.Values.stateStorageClass | quote }}
        resources:
          requests: {storage: {{ $workload.stateSize }}}
  {{- end }}
{{- end }}
