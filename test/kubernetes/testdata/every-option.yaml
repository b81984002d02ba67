# Values that differ from the defaults.
image:
  repository: registry.example.com:5000/storage/trestle
  tag: "1.10"
  pullPolicy: Always
  pullSecrets: [pull-secret]
nodes: 7
storage: {size: 1.5Ti, className: fast}
init: {enabled: false, account: "123456", existingSecret: own-account, replicas: 5, ranges: 12}
drain: {always: true}
clusterSecret: {existingSecret: own-cluster, generation: 20270101}
encryption: {existingSecret: own-keys}
tls: {enabled: false, existingSecret: own-tls, extraNames: ["*.example.com", 192.0.2.7]}
service:
  type: LoadBalancer
  annotations: {example.com/internal: "true"}
domain: tables.example.com
ingress:
  enabled: true
  className: edge
  host: tables.example.com
  tlsSecret: edge-tls
  annotations: {example.com/snippet: "a: b\n# {{ c }}"}
routers:
  count: 2
  resources:
    requests: {cpu: 1, memory: 1Gi}
    limits: {memory: 3Gi}
networkPolicy:
  enabled: false
  clients:
    - namespaceSelector: {matchLabels: {team: shop}}
    - ipBlock: {cidr: 192.0.2.0/24}
  monitoring: []
serviceMonitor:
  enabled: true
  interval: 15s
  labels: {release: monitoring}
backup:
  schedule: "30 2 * * *"
  timeZone: Europe/Oslo
  s3:
    url: s3://backups/tables
    endpoint: https://s3.example.com
    existingSecret: own-s3
    role: {arn: "arn:aws:iam::123456789012:role/writer", audience: own-audience}
    ca: {existingConfigMap: own-roots, key: roots.pem}
  serviceAccount:
    create: true
    annotations: {example.com/role: annotated-role}
  deadlineSeconds: 1000000
  extraEnv:
    - {name: AWS_REGION, value: eu-north-1}
  encryptKeysTo: [age1abc]
  verify: false
  resources:
    limits: {memory: 5Gi}
spread: {hosts: required, zones: required}
resources:
  requests: {cpu: 4, memory: 8Gi}
  limits: {memory: 8Gi}
podSecurityContext:
  runAsUser: 1000680000
  runAsGroup: 1000680000
  fsGroup: 1000680000
  fsGroupChangePolicy: Always
  seccompProfile: {type: Localhost, localhostProfile: trestle.json}
shutdownDelaySeconds: 20
logLevel: warn
trustedProxies: [10.0.0.0/8, "fd00::/8"]
extraArgs: [--split-size=1GiB]
extraEnv:
  - {name: GOMEMLIMIT, value: 6GiB}
podEnv:
  - {name: OTEL_SERVICE_NAME, value: tables}
podAnnotations: {example.com/owner: "storage: on call"}
podLabels: {tier: "1"}
nodeSelector: {disk: nvme}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
tolerations:
  - {key: dedicated, operator: Exists}
priorityClassName: critical
clusterDomain: example.internal
fullnameOverride: a-name-of-forty-eight-characters-which-is-enough
