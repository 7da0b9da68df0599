{{- define "egressd.name" -}}
{{ ternary .Release.Name (printf "%s-egressd" .Release.Name) (contains "egressd" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "egressd.selector" -}}
app.kubernetes.io/name: egressd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "egressd.metadata" -}}
name: {{ include "egressd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "egressd.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* An address as a URL has it. */}}
{{- define "egressd.host" -}}
{{ if contains ":" . }}[{{ . }}]{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* The tables that a reload does not apply. */}}
{{- define "egressd.tables" -}}
{{- $any := ternary "[::]" "0.0.0.0" (contains ":" .Values.service.clusterIP) -}}
[listen]
proxy = "{{ $any }}:3128"
transparent = "{{ $any }}:8443"
dns = "{{ $any }}:8053"
metrics = "{{ $any }}:9464"

[dns]
answer = {{ .Values.service.clusterIP | quote }}

[ca]
cert = "/etc/egressd-ca/tls.crt"
key = "/etc/egressd-ca/tls.key"

[limits]
drain_delay = {{ int .Values.drain.delaySeconds }}
drain_timeout = {{ int .Values.drain.timeoutSeconds }}
{{- range $key, $value := .Values.limits }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}

{{- define "egressd.guestPorts" -}}
- { protocol: TCP, port: 3128 }
- { protocol: TCP, port: 8443 }
- { protocol: TCP, port: 8053 }
- { protocol: UDP, port: 8053 }
{{- end }}

{{- define "egressd.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "egressd.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end }}
