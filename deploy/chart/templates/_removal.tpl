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
