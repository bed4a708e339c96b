{{- if and (include "nolinger.enabled" .) .Values.podMonitor.enabled }}
{{- if not .Values.api.expose }}
{{- fail "podMonitor.enabled needs api.expose=true, as Prometheus cannot reach a node's loopback" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nolinger.fullname" . | quote }}
  labels:
    {{- include "nolinger.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # The rules look for job="nolinger", whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "nolinger.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    {{- /* honorLabels keeps a series' own pod and namespace from being replaced by the daemon's. */}}
    {{- $node := dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_node_name") "targetLabel" "node" }}
    {{- $endpoint := dict "port" "api" "honorLabels" true "interval" "15s" "scheme" (include "nolinger.scrapeScheme" .) }}
    {{- $relabelings := dict "relabelings" (prepend (.Values.podMonitor.endpoint.relabelings | default list) $node) }}
    {{- list (mergeOverwrite $endpoint .Values.podMonitor.endpoint $relabelings) | toYaml | nindent 4 }}
{{- end }}
