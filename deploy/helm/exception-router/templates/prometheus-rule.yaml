{{- with .Values.prometheusRule.rules }}
{{- $runbook := $.Values.prometheusRule.runbookUrl | default "docs/alerts.md" }}
{{- $rules := replace "docs/alerts.md" $runbook . | fromYaml }}
{{- if not $rules.groups }}
{{- fail "prometheusRule.rules takes a rule file's text: give it with --set-file" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "exception-router.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "exception-router.labels" $ | nindent 4 }}
    {{- with $.Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
