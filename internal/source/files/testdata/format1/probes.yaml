# Never edit this file: see format1_test.go. It names no version, so it is in format 1.
x-note: any key that begins with x-
fast: &fast {period: 100ms, timeout: 50ms}
probes:
  - url: http://127.0.0.1
  - <<: *fast
    name: web
    url: https://127.0.0.1:8443/health?deep=1
    kind: startup
    initialDelay: 1m30s
    failureThreshold: 30
    close: graceful
    group: shop
    labels: {team: shop, tier: 1}
    headers:
      Host: shop.example
      Authorization: {file: token}
      X-Value: {value: a}
    tls: {caFile: ca.crt, certFile: me.crt, keyFile: me.key, serverName: shop.example}
    expect: {status: [200, 3xx, "401-403, 418"], body: ^ok$}
    onBrokenBody: fail
  - name: h2c
    url: h2c://[::1]/
    headers: ["A: 1", {name: A, value: 2}, {name: B, file: token}, {C: 3}]
    expect: {status: 204}
    onBrokenBody: unknown
  - {url: "tcp://127.0.0.1:1", close: silent, kind: readiness, successThreshold: 2}
  - {url: "syn://127.0.0.1:2", close: abort}
  - {url: "grpc://localhost:3/shop.Cart"}
  - {url: "grpcs://localhost:4", tls: {verify: true}}
  - name: env-list
    exec: {command: [echo, $(A), $$(A), $(B)]}
    env: [{name: A, value: 1}]
  - name: env-map
    exec: {command: [echo, $(A)]}
    env: {A: 2}
