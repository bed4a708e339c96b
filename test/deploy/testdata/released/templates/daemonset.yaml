apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nolinger.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels:
      {{- include "nolinger.labels" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # Two daemons cannot share a node's ports, so the old one goes first.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "nolinger.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: nolinger
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          args:
            - run
            - --kubernetes
            - --listen={{ if not .Values.api.expose }}127.0.0.1{{ end }}:{{ .Values.api.port }}
            - --readiness-gates={{ .Values.readinessGates }}
            - --explain={{ .Values.explain }}
            - --node-condition={{ .Values.nodeCondition }}
            {{- range .Values.probe.namespaces }}
            - --probe-namespace={{ . }}
            {{- end }}
            {{- with .Values.probe.selector }}
            - {{ printf "--probe-selector=%s" . | quote }}
            {{- end }}
            {{- if .Values.probe.configMap }}
            - --file=/etc/nolinger/probes
            {{- end }}
            {{- if .Values.api.webConfigSecret }}
            - --web-config-file=/etc/nolinger/web/web-config.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NOLINGER_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: api
              containerPort: {{ .Values.api.port }}
          # This paces a rollout. There is no liveness or startup probe, which a full
          # conntrack table would fail: the daemon exits by itself if it is stuck.
          readinessProbe:
            {{- if .Values.api.webConfigSecret }}
            tcpSocket:
            {{- else }}
            httpGet:
              path: /readyz
            {{- end }}
              host: 127.0.0.1
              port: api
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, NET_ADMIN{{ if .Values.enterPodNamespaces }}, SYS_ADMIN{{ end }}]
          volumeMounts:
            - name: cgroup
              mountPath: /host/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            {{- if .Values.enterPodNamespaces }}
            - name: netns
              mountPath: /run/netns
              readOnly: true
              mountPropagation: HostToContainer
            {{- end }}
            {{- if .Values.probe.configMap }}
            - name: probes
              mountPath: /etc/nolinger/probes
              readOnly: true
            {{- end }}
            {{- if .Values.api.webConfigSecret }}
            - name: web
              mountPath: /etc/nolinger/web
              readOnly: true
            {{- end }}
      volumes:
        - name: cgroup
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        {{- if .Values.enterPodNamespaces }}
        - name: netns
          hostPath:
            path: /var/run/netns
            type: DirectoryOrCreate
        {{- end }}
        {{- with .Values.probe.configMap }}
        - name: probes
          configMap:
            name: {{ quote . }}
        {{- end }}
        {{- with .Values.api.webConfigSecret }}
        - name: web
          secret:
            secretName: {{ quote . }}
        {{- end }}
