apiVersion: v2
name: nolinger
description: A node daemon that runs health probes at high rate and accounts for ports and conntrack entries
type: application
version: 0.1.0
appVersion: dev
# For ValidatingAdmissionPolicy, and the node's name in a pod's token.
kubeVersion: ">=1.30.0-0"
