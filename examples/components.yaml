# Checks etcd and the API server over mutual TLS, from a control-plane node:
#
#   sudo nolinger run -f examples/components.yaml
#
# Paths and ports are kubeadm's. Renewed certificates are picked up without a restart.
x-component: &component {period: 5s, timeout: 5s}

probes:
  - <<: *component
    name: etcd
    url: https://127.0.0.1:2379/health
    tls:
      caFile: /etc/kubernetes/pki/etcd/ca.crt
      certFile: /etc/kubernetes/pki/etcd/healthcheck-client.crt
      keyFile: /etc/kubernetes/pki/etcd/healthcheck-client.key
    expect:
      status: 200
      body: '"health":\s*"true"'

  - <<: *component
    name: kube-apiserver
    url: https://127.0.0.1:6443/readyz
    tls:
      serverName: kubernetes # kubeadm leaves 127.0.0.1 out of this server's certificate.
      caFile: /etc/kubernetes/pki/ca.crt
      # This one is on every control-plane node, but has an administrator's rights.
      # Any client certificate from the cluster's CA may read /readyz.
      certFile: /etc/kubernetes/pki/apiserver-kubelet-client.crt
      keyFile: /etc/kubernetes/pki/apiserver-kubelet-client.key
    expect:
      status: 200
      body: '^ok$'
