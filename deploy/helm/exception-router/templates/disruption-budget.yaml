{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "exception-router.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "exception-router.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow # a pod that cannot start must not hold up a drain
  selector:
    matchLabels: {{- include "exception-router.selector" . | nindent 6 }}
{{- end }}
