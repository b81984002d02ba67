{{/*
The pod template of a node. Takes the root, and "storage" or "router".
Nothing here depends on the number of nodes or on the chart's version, so that changing those restarts no pod.
*/}}
{{- define "trestle.nodePod" -}}
{{- $ := first . -}}
{{- $storage := eq (last .) "storage" -}}
{{- $keys := and $storage ($.Values.encryption | default dict).existingSecret -}}
{{- $link := and $storage ($.Values.link).existingSecret -}}
{{- $selector := include "trestle.componentSelector" . | fromYaml -}}
{{- $oidc := $.Values.oidc | default dict -}}
{{- $oidcFiles := or $oidc.kubernetes $oidc.caConfigMap -}}
{{- $annotations := dict "trestle/cluster-secret-generation" ($.Values.clusterSecret.generation | int | toString) -}}
{{- if not $storage }}{{ $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "scratch" }}{{ end -}}
metadata:
  labels: {{ merge (dict "trestle/node" "true") $selector ($.Values.podLabels | default dict) | toJson }}
  annotations: {{ merge $annotations ($.Values.podAnnotations | default dict) | toJson }}
spec:
  {{- include "trestle.podSettings" $ | nindent 2 }}
  # A node takes up to 35 seconds to finish its requests.
  terminationGracePeriodSeconds: {{ add $.Values.shutdownDelaySeconds 45 }}
  affinity:
    {{- with $.Values.nodeAffinity }}
    nodeAffinity: {{ toJson . }}
    {{- end }}
    podAntiAffinity:
      {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $selector) }}
      {{- if and $storage (eq $.Values.spread.hosts "required") }}
      requiredDuringSchedulingIgnoredDuringExecution:
        - {{ toJson $apart }}
      {{- else }}
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm: {{ toJson $apart }}
      {{- end }}
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: {{ and $storage (eq $.Values.spread.zones "required") | ternary "DoNotSchedule" "ScheduleAnyway" }}
      labelSelector:
        matchLabels: {{ toJson $selector }}
  containers:
    - name: trestle
      {{- include "trestle.containerSettings" $ | nindent 6 }}
      args:
        - serve
        {{- if $storage }}
        # The volume's own root belongs to root, so it could not be made private.
        - --data=/var/lib/trestle/node
        {{- else }}
        - --router-only
        {{- end }}
        {{- if $keys }}
        - --encryption-key-file=/etc/trestle/encryption/encryption-keys
        {{- end }}
        - --name=$(POD_NAME)
        - --host=0.0.0.0
        - --advertise=$(POD_IP)
        - --join={{ include "trestle.name" $ }}-nodes:10002
        {{- if $.Values.tls.enabled }}
        - --tls-cert=/etc/trestle/tls/tls.crt
        - --tls-key=/etc/trestle/tls/tls.key
        {{- else }}
        - --allow-plaintext
        {{- end }}
        {{- with include "trestle.domain" $ }}
        - --domain={{ . }}
        {{- end }}
        - --log-level={{ $.Values.logLevel }}
        {{- with $.Values.trustedProxies }}
        - {{ print "--trusted-proxies=" (join "," .) | quote }}
        {{- end }}
        {{- range include "trestle.oidcFlags" $ | fromYamlArray }}
        - {{ quote . }}
        {{- end }}
        {{- range $.Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        {{- include "trestle.env" (list $ (include "trestle.nodeEnv" $storage | fromYamlArray) $.Values.extraEnv) | trim | nindent 8 }}
      ports:
        - {name: rest, containerPort: 10002}
        - {name: grpc, containerPort: 10003}
        - {name: cluster, containerPort: 10004}
        - {name: gossip-tcp, containerPort: 10005}
        - {name: gossip-udp, containerPort: 10005, protocol: UDP}
        - {name: admin, containerPort: 10006}
      # A node listens only once it has opened its store, which may take a while after a crash.
      startupProbe:
        httpGet: {path: /healthz, port: admin}
        periodSeconds: 1
        failureThreshold: 900
      livenessProbe:
        httpGet: {path: /healthz, port: admin}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: admin}
        periodSeconds: 1
        timeoutSeconds: 3
        failureThreshold: 3
      lifecycle:
        preStop:
          sleep: {seconds: {{ $.Values.shutdownDelaySeconds }}}
      resources: {{ ternary $.Values.resources $.Values.routers.resources $storage | toJson }}
      volumeMounts:
        - {name: cluster, mountPath: /etc/trestle/cluster, readOnly: true}
        {{- if $.Values.tls.enabled }}
        - {name: tls, mountPath: /etc/trestle/tls, readOnly: true}
        {{- end }}
        {{- if $oidcFiles }}
        - {name: oidc, mountPath: /etc/trestle/oidc, readOnly: true}
        {{- end }}
        {{- if $storage }}
        - {name: data, mountPath: /var/lib/trestle}
        {{- else }}
        - {name: scratch, mountPath: /tmp}
        {{- end }}
        {{- if $keys }}
        - {name: encryption, mountPath: /etc/trestle/encryption, readOnly: true}
        {{- end }}
        {{- if $link }}
        - {name: link, mountPath: /etc/trestle/link, readOnly: true}
        {{- end }}
  volumes:
    {{- if not $storage }}
    # The console's exports wait here.
    - {name: scratch, emptyDir: {}}
    {{- end }}
    {{- if $oidcFiles }}
    {{- include "trestle.oidcVolume" $oidc | nindent 4 }}
    {{- end }}
    {{- if $keys }}
    {{- include "trestle.secretVolume" (list "encryption" $keys) | nindent 4 }}
    {{- end }}
    {{- include "trestle.secretVolume" (list "cluster" (include "trestle.clusterSecret" $)) | nindent 4 }}
    {{- if $.Values.tls.enabled }}
    {{- include "trestle.secretVolume" (list "tls" (include "trestle.tlsSecret" $)) | nindent 4 }}
    {{- end }}
    {{- if $link }}
    {{- include "trestle.secretVolume" (list "link" $link) | nindent 4 }}
        # It may be deleted once the cluster has stored the link.
        optional: true
    {{- end }}
{{- end }}

{{/* Takes whether the pod is a storage pod. */}}
{{- define "trestle.nodeEnv" -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
# This is empty, and so unset, unless Kubernetes copies the label from the machine.
- name: TRESTLE_ZONE
  valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
# With these two, commands need no flags under "kubectl exec".
- {name: TRESTLE_CLUSTER_SECRET_FILE, value: /etc/trestle/cluster/cluster-secret}
- {name: TRESTLE_JOIN, value: "127.0.0.1:10002"}
{{- if . }}
# Those commands write to the volume. With an emptyDir, "kubectl drain" would refuse to evict the pod.
- {name: TMPDIR, value: /var/lib/trestle}
- {name: XDG_CACHE_HOME, value: /var/lib/trestle/cache}
{{- end }}
{{- end }}

{{/* The spec of a storage pod's claim. */}}
{{- define "trestle.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .Values.storage.className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ .Values.storage.size }}
{{- end }}
