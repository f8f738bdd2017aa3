{{- if eq .Values.store.kind "sqlite" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "exception-router.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "exception-router.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep # it holds every open case
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ .Values.store.sqlite.size | quote }}}
  {{- with .Values.store.sqlite.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
