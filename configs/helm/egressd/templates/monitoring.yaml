{{- if .Values.monitoring.operator }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "egressd.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The alerts expect job="egressd".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "egressd.selector" . | nindent 6 }}
  endpoints:
    - { port: metrics, interval: 15s }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "egressd.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "alerts.yml" | replace "runbook_url: docs/" (printf "runbook_url: %s/" (trimSuffix "/" .Values.monitoring.docsUrl)) | nindent 2 }}
{{- end }}
