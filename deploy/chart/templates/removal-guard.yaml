{{- $off := include "nolinger.turningOff" . }}
{{- if or $off (include "nolinger.enabled" .) }}
{{- $name := include "nolinger.fullname" . }}
{{- $wayOn := "First remove the readiness gate nolinger.io/ready from their workloads; kubectl get pods -A -o wide shows all gates." }}
{{- if and .Release.IsUpgrade (or $off (not .Values.readinessGates)) (not (.Values.removal | default dict).strandGatedPods) }}
{{- /* Only the upgrade that turns them off is refused. */}}
{{- if not (lookup "apps/v1" "DaemonSet" .Release.Namespace $name | dig "spec" dict | toJson | contains "\"--readiness-gates=false\"") }}
{{- $gated := list }}
{{- range (lookup "v1" "Pod" "" "").items }}
{{- if and (has (dict "conditionType" "nolinger.io/ready") (.spec.readinessGates | default list)) (not .metadata.deletionTimestamp) (not (has .status.phase (list "Succeeded" "Failed"))) }}
{{- $gated = append $gated (printf "%s/%s" .metadata.namespace .metadata.name) }}
{{- end }}
{{- end }}
{{- with $gated }}
{{- $more := ternary (printf " and %d more" (sub (len .) 5)) "" (gt (len .) 5) }}
{{- fail (printf "with %s=false, nothing would write the gates of these pods: %s%s. %s To go on anyway, set removal.strandGatedPods=true." (empty $off | ternary "readinessGates" "enabled") (slice . 0 (min 5 (len .)) | join ", ") $more $wayOn) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and (not $off) .Values.readinessGates (include "nolinger.hooks" (dict "root" .)) }}
# Helm makes this before it removes anything, and stops if the policy below refuses it. No pod has to run.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nolinger.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-uninstall
  labels:
    {{- include "nolinger.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  # Each daemon names its node's gated pods in a condition of its own pod.
  paramKind:
    apiVersion: v1
    kind: Pod
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [configmaps]
        resourceNames: [{{ $name }}-uninstall]
  variables:
    - name: holding
      expression: params.status.?conditions.orValue([]).filter(c, c.status == 'True')
    - name: gated
      expression: variables.holding.filter(c, c.type == 'nolinger.io/GatedPods')
  validations:
    # The list of a daemon that is not Ready may be stale, and must not block for ever.
    - expression: size(variables.gated) == 0 || !variables.holding.exists(c, c.type == 'Ready')
      reason: Forbidden
      messageExpression: >-
        'nothing would write the gates of these pods on node ' + params.spec.nodeName + ': ' + variables.gated[0].message +
        '. {{ $wayOn }} To go on anyway, uninstall with --no-hooks and run nolinger clear-nodes.' +
        ' To keep nolinger, helm rollback to the present revision.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-uninstall
  labels:
    {{- include "nolinger.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-uninstall
  validationActions: [Deny]
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector:
      matchLabels:
        {{- include "nolinger.selectorLabels" . | nindent 8 }}
    parameterNotFoundAction: Allow
{{- end }}
{{- end }}
