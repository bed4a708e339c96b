# Put in your own addresses, and try them with: nolinger check -f FILE
probes:
  - name: web
    url: http://127.0.0.1:8080/healthz
    period: 100ms
    expect: {status: 2xx, body: ok}

  - name: api
    url: grpc://127.0.0.1:9090
    period: 1s

  - name: db # A Kubernetes probe can be pasted as it is.
    tcpSocket: {host: 127.0.0.1, port: 5432}
    periodSeconds: 1
