# No image is published. This is the name that `make image` gives.
image:
  repository: localhost/nolinger
  tag: dev
  # Names of Secrets in the release's namespace.
  pullSecrets: []

probe:
  # Pods whose own probes nolinger runs too. By default only those that are
  # annotated nolinger.io/probe: "true".
  namespaces: []
  selector: ""
  # A ConfigMap of probe files. Whoever can edit it can aim probes at anything
  # that a node can reach.
  configMap: ""

# Turning one of these three off also takes away the RBAC rules that only it needs.
# Run the probes that pods declare, and set their nolinger.io/ready condition.
readinessGates: true
# Repeat a probe that the kubelet failed, and write an Event with the evidence.
explain: true
# Keep the Node condition nolinger.io/ConnectionPressure.
nodeCondition: true

# Count the ports held inside each pod's network namespace. This adds
# CAP_SYS_ADMIN, which is close to root on the node.
enterPodNamespaces: false

# The API and /metrics show pod names, addresses, probe paths and process names.
api:
  # false: loopback only, for the node's processes, hostNetwork pods and kubectl port-forward.
  # true: every address of the node, public ones too, and so every pod.
  #       NetworkPolicy does not as a rule cover hostNetwork pods.
  expose: false
  port: 10293
  # A Secret with exporter-toolkit's web-config.yaml, for TLS and authentication.
  # Its keys are mounted in /etc/nolinger/web.
  webConfigSecret: ""

# For the Prometheus Operator. Needs api.expose.
podMonitor:
  enabled: false
  labels: {}
  # Further fields of the endpoint, such as interval, scheme, tlsConfig and basicAuth.
  endpoint: {}

# The alerts and recording rules, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbooks.md is served. Each alert adds its anchor.
  runbookURL: ""

# The three dashboards, as ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  # By default the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Further flags of `nolinger run`.
extraArgs: []

# The eBPF maps are charged to the container too. There is no CPU limit, since
# throttling would make probes late.
resources:
  requests:
    cpu: 20m
    memory: 64Mi
  limits:
    memory: 192Mi

priorityClassName: system-node-critical
# A gated pod never turns Ready on a node that has no daemon.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
