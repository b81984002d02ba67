# docs/kubernetes.md has the procedures.

image:
  repository: trestle
  tag: "" # The chart's appVersion. To pin a digest, write TAG@sha256:DIGEST.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# Storage pods. Change this with "helm upgrade", which drains first. "kubectl scale" does not.
nodes: 3

# Stops every node, and keeps the volumes.
stopped: false

# After the loss of a majority, and while stopped. Pods are named by their numbers.
recover:
  from: [] # The survivors.
  to: 0 # A pod that has no claim, and gets the new cluster.

# Kubernetes fixes these at the install.
storage:
  size: 20Gi
  className: "" # The cluster's default.

# These count only when the cluster is made. Later, use "trestle cluster replicas", and keep replicas no higher than nodes.
init:
  enabled: true
  account: trestle # A standby has none: "".
  existingSecret: "" # With the key "account-key".
  replicas: 3
  ranges: 0 # One for each node.

drain:
  # Run the hook at every upgrade, for tools that render the chart without seeing the cluster.
  always: false

clusterSecret:
  existingSecret: "" # With the key "cluster-secret".
  # Pods read the secret when they start. Changing this number restarts them, one at a time.
  generation: 1

encryption:
  existingSecret: "" # With the key "encryption-keys". Without one, the volumes' files are plain.

tls:
  enabled: true # For clients. Traffic between nodes is always encrypted.
  existingSecret: "" # With the keys "tls.crt" and "tls.key", as cert-manager makes them.
  extraNames: [] # More names and IPv4 addresses, for a certificate that the chart makes.

# Takes the bearer tokens of an OpenID Connect issuer.
oidc:
  issuer: "" # As in its tokens. This cluster's is in "kubectl get --raw /.well-known/openid-configuration".
  audiences: []
  subjectClaim: ""
  groupsClaims: []
  # The issuer is this Kubernetes cluster, so the nodes fetch its keys from the API server, with their own token.
  kubernetes: false
  caConfigMap: "" # With the key "ca.crt", for any other issuer that has a private authority.

# The clients' Service, which is that of the routers if there are any.
service:
  type: ClusterIP
  annotations: {}

# Either of these lets a host name the account, as .NET's SDK needs.
domain: "" # ACCOUNT.DOMAIN, in your own DNS. At most 125 characters.
# Accounts that get a Service of their name, and so ACCOUNT.NAMESPACE.svc.
# One that is named as the release keeps the storage pods' Service, even with routers.
accountServices: []

ingress:
  enabled: false
  className: ""
  host: "" # For HOST/ACCOUNT addresses. With a domain, the Ingress also has *.DOMAIN.
  tlsSecret: "" # It must cover those names. With none, the controller shows its default certificate.
  annotations: {}

link:
  # On a primary, the Service through which a standby follows it. With no type, there is none.
  service:
    type: ""
    annotations: {}
  # On a standby, the Secret with the key "link.json", for "trestle standby follow".
  existingSecret: ""

routers:
  count: 0
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

# Only the release's own pods reach the cluster and gossip ports.
networkPolicy:
  enabled: true
  # Who may reach REST and gRPC, as NetworkPolicy peers. With none, anyone may.
  clients: []
  # Who may reach the cluster port, besides the release's own pods.
  standbys: []
  # Who may reach the admin port. With none, nobody may.
  monitoring:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: prometheus

# Metrics get job="trestle", and the pod's name as their instance.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

backup:
  schedule: "" # As cron writes it. With none, there are no backups.
  timeZone: Etc/UTC
  credential:
    existingSecret: "" # With the key "credential", from "trestle operator create". With none, the pods get the cluster secret.
  # Either of these two.
  existingClaim: "" # A PersistentVolumeClaim.
  s3:
    url: "" # s3://BUCKET/PREFIX
    endpoint: "" # Amazon's.
    existingSecret: "" # With the keys "AWS_ACCESS_KEY_ID" and "AWS_SECRET_ACCESS_KEY".
    # A role to assume with the service account's token, where nothing in the cluster injects one.
    role:
      arn: ""
      audience: sts.amazonaws.com
    # A private certificate authority, in either of the first two.
    ca:
      existingConfigMap: ""
      existingSecret: ""
      key: ca.crt
  # Only the backup's pods get it, and they get no token for the Kubernetes API.
  serviceAccount:
    create: false
    name: "" # If the chart makes it, RELEASE-backup by default.
    annotations: {}
  # A run that takes longer, with its retries, is stopped, so that the next can start.
  deadlineSeconds: 43200
  extraEnv: [] # Such as AWS_REGION.
  # Public keys of age, for all of a backup or only for its account keys. With neither, it has no account keys.
  encryptTo: []
  encryptKeysTo: []
  noKeys: false # Leave the account keys out in spite of encryptTo, as a credential of the role backup must.
  # Store only what has changed. Nothing but a prune may then delete a backup, not even a bucket's lifecycle rule.
  incremental: false
  fullEvery: "" # How old the last full backup may be, as in 7d. By default, as for the command.
  # After each good backup, delete those that neither of these keeps. With neither, nothing is deleted.
  # The backup is then the pod's init container.
  prune:
    keep: 0 # The latest so many.
    olderThan: "" # As in 30d.
  verify: true # Read each backup back.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# "required" leaves a storage pod pending rather than let it share a machine, or crowd a zone.
spread:
  hosts: preferred
  zones: preferred

# Of a storage pod, and of a recovery.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

# Of every pod.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# How long a pod that is to stop goes on serving, while Services stop sending it new connections.
shutdownDelaySeconds: 5

# For "trestle serve".
logLevel: info
trustedProxies: []
extraArgs: [] # As in [--split-size=1GiB].
extraEnv: [] # These prevail over podEnv.

# These are for every pod, those of Jobs too.
podEnv: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
nodeAffinity: {}
tolerations: []
priorityClassName: ""

clusterDomain: cluster.local # For the certificate and the notes.
# The start of every name: by default the release's, with "-trestle" unless it has that. A change leaves the volumes behind.
fullnameOverride: ""
