{{- if and (include "nolinger.enabled" .) .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard-%s" (include "nolinger.fullname" $) (base $path | trimPrefix "nolinger-" | trimSuffix ".json") | quote }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "nolinger.labelsWith" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
