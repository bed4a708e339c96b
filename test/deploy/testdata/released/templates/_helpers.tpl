{{- define "nolinger.labels" -}}
app.kubernetes.io/name: nolinger
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The name and labels of every object. */}}
{{- define "nolinger.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "nolinger.labels" . | nindent 2 }}
{{- end }}
