{{- if include "nolinger.enabled" . -}}
# RBAC can name neither a node nor a field, so this narrows what it grants.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "nolinger.metadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods/status, nodes/status, events]
  matchConditions:
    - name: from-the-daemon
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "nolinger.serviceAccountName" . }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: kind
      expression: request.resource.resource
    # As maps, so that fields which Kubernetes adds later are compared too.
    - name: after
      expression: dyn(object)
    - name: before
      expression: dyn(oldObject)
    - name: ownPod
      expression: >-
        request.?namespace.orValue('') == '{{ .Release.Namespace }}' &&
        request.?name.orValue('') == request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'][?0].orValue('')
    - name: conditions
      expression: >-
        variables.kind != 'pods' ? ['nolinger.io/ConnectionPressure'] :
        variables.ownPod ? ['nolinger.io/ready', 'nolinger.io/GatedPods'] : ['nolinger.io/ready']
  validations:
    - message: nolinger needs the token of a pod that is on a node
      reason: Forbidden
      expression: variables.node != ''
    - message: nolinger may change only its own node
      reason: Forbidden
      expression: variables.kind != 'nodes' || request.name == variables.node
    - message: nolinger may change only the pods of its own node
      reason: Forbidden
      expression: variables.kind != 'pods' || variables.before.spec.?nodeName.orValue('') == variables.node
    - message: nolinger may write only its own events
      reason: Forbidden
      expression: >-
        variables.kind != 'events' ||
        variables.after.?source.?component.orValue('') == 'nolinger' &&
        variables.after.?source.?host.orValue('') == variables.node
    - message: nolinger may change no metadata
      reason: Forbidden
      expression: >-
        variables.kind == 'events' ||
        [variables.before, variables.after].all(side, side.metadata.all(field, field == 'managedFields' ||
          variables.before.metadata[?field] == variables.after.metadata[?field]))
    - message: nolinger may change no status field but conditions
      reason: Forbidden
      expression: >-
        variables.kind == 'events' ||
        [variables.before, variables.after].all(side, side.status.all(field, field == 'conditions' ||
          variables.before.status[?field] == variables.after.status[?field]))
    - message: nolinger may change only its own condition
      reason: Forbidden
      expression: >-
        variables.kind == 'events' ||
        variables.before.status.?conditions.orValue([]).filter(c, !(c.type in variables.conditions)) ==
        variables.after.status.?conditions.orValue([]).filter(c, !(c.type in variables.conditions))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "nolinger.metadata" . | nindent 2 }}
spec:
  policyName: {{ include "nolinger.fullname" . | quote }}
  validationActions: [Deny]
{{- end }}
