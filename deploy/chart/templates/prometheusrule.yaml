{{- /* Outside the condition, so that a wrong alert name is refused either way. */}}
{{- $rules := include "nolinger.rules" . }}
{{- if and (include "nolinger.enabled" .) .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nolinger.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nolinger.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- $rules | nindent 2 }}
{{- end }}
