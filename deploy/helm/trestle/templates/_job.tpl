{{/*
The pod template of a Job that runs one command. Takes the root, its name, the arguments, and a dict of what it needs
besides: volumes, volumeMounts, env, envFrom and resources. Every command but recover calls the storage pods.
*/}}
{{- define "trestle.jobPod" -}}
{{- $ := first . -}}
{{- $component := index . 1 -}}
{{- $args := index . 2 -}}
{{- $more := last . -}}
{{- $secrets := dict -}}
{{- if ne $component "recover" -}}
{{- $args = append $args (print "--join=" (include "trestle.addresses" $)) -}}
{{- with and (eq $component "backup") $.Values.backup.credential.existingSecret -}}
{{- $secrets = dict "credential" . -}}
{{- $args = append $args "--credential-file=/etc/trestle/credential/credential" -}}
{{- else -}}
{{- $secrets = dict "cluster" (include "trestle.clusterSecret" $) -}}
{{- $args = append $args "--cluster-secret-file=/etc/trestle/cluster/cluster-secret" -}}
{{- end -}}
{{- else -}}
{{- with ($.Values.encryption).existingSecret -}}
{{- $secrets = dict "encryption" . -}}
{{- $args = append $args "--encryption-key-file=/etc/trestle/encryption/encryption-keys" -}}
{{- end -}}
{{- end -}}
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
        {{- range $args }}
        - {{ quote . }}
        {{- end }}
      env:
        {{- include "trestle.env" (list $ list $more.env) | trim | nindent 8 }}
      {{- with $more.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      {{- if hasKey $more "resources" }}
      resources: {{ toJson $more.resources }}
      {{- else }}
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      {{- end }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- range $volume, $_ := $secrets }}
        - {name: {{ $volume }}, mountPath: /etc/trestle/{{ $volume }}, readOnly: true}
        {{- end }}
        {{- range $more.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: scratch, emptyDir: {}}
    {{- range $volume, $secret := $secrets }}
    {{- include "trestle.secretVolume" (list $volume $secret) | nindent 4 }}
    {{- end }}
    {{- range $more.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
