{{- $proxy := printf "http://%s:3128" (include "egressd.host" .Values.service.clusterIP) -}}
# Run by `helm test`. Its pod is also the model for a sandbox's: labels, DNS, variables and the CA.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "egressd.name" . }}-audit
  namespace: {{ .Values.sandboxes.namespace | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 300
  template:
    metadata:
      labels: {{ toJson .Values.sandboxes.podSelector }}
    spec:
      restartPolicy: Never
      {{- with .Values.audit.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      dnsPolicy: None
      dnsConfig:
        nameservers: [{{ .Values.service.clusterIP | quote }}]
      securityContext:
        {{- include "egressd.podSecurity" . | nindent 8 }}
      containers:
        - name: audit
          image: {{ .Values.image.audit | quote }}
          args: {{ concat (list "--gateway" "$(NODE_IP)") .Values.audit.args | toJson }}
          env:
            - { name: NODE_IP, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }
            - { name: http_proxy, value: {{ $proxy | quote }} }
            - { name: https_proxy, value: {{ $proxy | quote }} }
            - { name: SSL_CERT_FILE, value: /trust/ca.pem }
          resources:
            limits: { cpu: 500m, memory: 128Mi }
          securityContext:
            {{- include "egressd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: trust, mountPath: /trust, readOnly: true }
      volumes:
        - name: trust
          configMap: { name: {{ .Values.sandboxes.caConfigMap | quote }} }
