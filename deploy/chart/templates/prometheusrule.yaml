{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "rules/nolinger.yaml" }}
{{- with .Values.prometheusRule.runbookURL }}
{{- $rules = replace "https://github.com/nolinger/nolinger/blob/main/docs/runbooks.md" . $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nolinger.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- $rules | trim | nindent 2 }}
{{- end }}
