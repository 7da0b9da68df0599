{{- if eq .Values.sandboxes.namespace .Release.Namespace }}
{{- fail "install egressd outside sandboxes.namespace: whoever makes pods there could mount its secrets" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "egressd.name" . }}-only
  namespace: {{ required "set sandboxes.namespace" .Values.sandboxes.namespace | quote }}
spec:
  podSelector:
    matchLabels: {{ toJson .Values.sandboxes.podSelector }}
  # A connection into a sandbox carries data out too, so none is allowed.
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ .Release.Namespace | quote }} }
          podSelector:
            matchLabels:
              {{- include "egressd.selector" . | nindent 14 }}
      ports:
        {{- include "egressd.guestPorts" . | nindent 8 }}
---
# Whoever reaches the proxy gets its credentials' use.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "egressd.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "egressd.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ .Values.sandboxes.namespace | quote }} }
          podSelector:
            matchLabels: {{ toJson .Values.sandboxes.podSelector }}
      ports:
        {{- include "egressd.guestPorts" . | nindent 8 }}
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ .Values.monitoring.namespace | quote }} }
      ports:
        - { protocol: TCP, port: 9464 }
