apiVersion: v1
kind: Service
metadata:
  {{- include "egressd.metadata" . | nindent 2 }}
spec:
  clusterIP: {{ .Values.service.clusterIP | quote }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  selector:
    {{- include "egressd.selector" . | nindent 4 }}
  ports:
    - { name: proxy, port: 3128, targetPort: proxy }
    - { name: transparent-tls, port: 443, targetPort: transparent }
    - { name: transparent-plain, port: 80, targetPort: transparent }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp }
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
---
# Apart, so that the address that sandboxes know has no metrics port.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "egressd.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "egressd.selector" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "egressd.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
