{{/*
Whether to render a hook: takes the root and whether it needs a controller. By default `helm template`
gives none, as kubectl would apply them at once, and no Job is made where nothing would ever run it.
*/}}
{{- define "nolinger.hooks" -}}
{{- $hooks := dig "hooks" "auto" (.root.Values.removal | default dict) -}}
{{- if kindIs "bool" $hooks }}{{ ternary "true" "" $hooks }}
{{- else if .job }}{{ if lookup "v1" "ServiceAccount" "kube-system" "default" }}true{{ end }}
{{- else if lookup "v1" "Namespace" "" "kube-system" }}true
{{- end -}}
{{- end }}

{{/* Empty unless this upgrade takes the daemons away with enabled=false. A parent's condition hides that from the chart. */}}
{{- define "nolinger.turningOff" -}}
{{- if and .Release.IsUpgrade (not (include "nolinger.enabled" .)) }}
  {{- $old := lookup "apps/v1" "DaemonSet" .Release.Namespace (include "nolinger.fullname" .) }}
  {{- if eq (dig "spec" "selector" "matchLabels" "app.kubernetes.io/name" "" $old) "nolinger" }}true{{ end }}
{{- end }}
{{- end }}
