apiVersion: v1
kind: Service
metadata:
  name: {{ include "exception-router.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "exception-router.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "exception-router.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# Apart from the console's, so that exposing that does not expose this, and so that a pod is
# scraped whether or not it is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "exception-router.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "exception-router.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "exception-router.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
