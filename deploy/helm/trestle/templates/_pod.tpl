{{/* What the spec of every pod has. */}}
{{- define "trestle.podSettings" -}}
# A Service named "trestle" would otherwise set TRESTLE_PORT.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "trestle.containerSettings" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
A container's variables. Takes the root, the chart's own, and the user's for this kind of pod.
Only the last of each name is kept, since server-side apply refuses a duplicate.
*/}}
{{- define "trestle.env" -}}
{{- $name := dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name")) -}}
{{- $all := concat (list $name) (index . 1) ((first .).Values.podEnv | default list) (last . | default list) -}}
{{- $last := dict -}}
{{- range $i, $variable := $all }}{{ $_ := set $last $variable.name $i }}{{ end -}}
{{- range $i, $variable := $all }}
{{- if eq $i (get $last $variable.name) }}
- {{ toJson $variable }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the volume's name and the Secret's. */}}
{{- define "trestle.secretVolume" -}}
- name: {{ first . }}
  secret:
    secretName: {{ last . | quote }}
    defaultMode: 288 # 0440
{{- end }}
