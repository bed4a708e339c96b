nameOverride: agent
image: {registry: mirror.example, pullPolicy: Always}
serviceAccount: {name: prober, annotations: {role: probes}}
commonLabels: {team: platform, tier: common}
podLabels: {tier: node}
podAnnotations: {sidecar.istio.io/inject: "false"}
daemonsetAnnotations: {owner: platform}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: virtual, operator: DoesNotExist}]}]
podSecurityContext:
  seccompProfile: {type: Localhost, localhostProfile: nolinger.json}
securityContext:
  appArmorProfile: {type: Unconfined}
  seLinuxOptions: {type: spc_t}
  readOnlyRootFilesystem: false
  capabilities: {add: [SYS_RESOURCE], drop: [PERFMON]}
extraEnv: [{name: GOMAXPROCS, value: "2"}]
extraEnvFrom: [{secretRef: {name: tokens}}]
extraVolumes: [{name: client, secret: {secretName: client-tls}}]
extraVolumeMounts: [{name: client, mountPath: /etc/nolinger/client, readOnly: true}]
updateStrategy: {rollingUpdate: {maxUnavailable: 3}}
minReadySeconds: 5
dnsPolicy: ClusterFirstWithHostNet
dnsConfig: {searches: [corp.example]}
