{{/* The pod template of a Job that runs one command on the storage pods. Takes the root, its name, and the arguments. */}}
{{- define "trestle.jobPod" -}}
{{- $ := first . -}}
{{- $component := index . 1 -}}
{{- $secrets := dict "cluster" (include "trestle.clusterSecret" $) -}}
{{- $credential := and (eq $component "backup") $.Values.backup.credential.existingSecret -}}
{{- with $credential }}{{ $secrets = dict "credential" . }}{{ end -}}
{{- if and (eq $component "init") $.Values.init.account }}{{ $_ := set $secrets "account" (include "trestle.accountSecret" $) }}{{ end -}}
metadata:
  labels: {{ merge (include "trestle.componentSelector" (list $ $component) | fromYaml) ($.Values.podLabels | default dict) | toJson }}
  {{- with $.Values.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- include "trestle.podSettings" $ | nindent 2 }}
  restartPolicy: Never
  {{- with $.Values.nodeAffinity }}
  affinity:
    nodeAffinity: {{ toJson . }}
  {{- end }}
  containers:
    - name: {{ $component }}
      {{- include "trestle.containerSettings" $ | nindent 6 }}
      args:
        {{- range last . }}
        - {{ quote . }}
        {{- end }}
        - --join={{ include "trestle.addresses" $ }}
        {{- if $credential }}
        - --credential-file=/etc/trestle/credential/credential
        {{- else }}
        - --cluster-secret-file=/etc/trestle/cluster/cluster-secret
        {{- end }}
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      volumeMounts:
        {{- range $volume, $_ := $secrets }}
        - {name: {{ $volume }}, mountPath: /etc/trestle/{{ $volume }}, readOnly: true}
        {{- end }}
  volumes:
    {{- range $volume, $secret := $secrets }}
    {{- include "trestle.secretVolume" (list $volume $secret) | nindent 4 }}
    {{- end }}
{{- end }}
