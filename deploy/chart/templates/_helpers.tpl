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

{{/* YAML reads a bare on or off as a boolean. With --reuse-values from a chart that had no shield, the value is missing. */}}
{{- define "nolinger.shieldMode" -}}
{{- $mode := (.Values.shield | default dict).mode -}}
{{- if kindIs "bool" $mode }}{{ ternary "on" "off" $mode }}{{ else }}{{ $mode | default "auto" }}{{ end -}}
{{- end }}
