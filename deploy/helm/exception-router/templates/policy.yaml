{{- if not .Values.existingPolicy }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "exception-router.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "exception-router.labels" . | nindent 4 }}
data: {{- dict "policy.yaml" .Values.policy | toYaml | nindent 2 }}
{{- end }}
