apiVersion: v1
kind: Namespace
metadata:
  name: nolinger
  labels:
    # The baseline level forbids hostNetwork, hostPath and the daemon's capabilities.
    pod-security.kubernetes.io/enforce: privileged
