{{- if hasKey .Values.files "egressd.toml" }}{{ fail "egressd.toml is made from `policy`; give that file another name" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "egressd.metadata" . | nindent 2 }}
data:
  egressd.toml: {{ printf "%s\n\n%s\n" .Values.policy (include "egressd.tables" .) | toJson }}
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ toJson $text }}
  {{- end }}
