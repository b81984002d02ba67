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

{{/* Takes the volume's name and the Secret's. */}}
{{- define "trestle.secretVolume" -}}
- name: {{ first . }}
  secret:
    secretName: {{ last . | quote }}
    defaultMode: 288 # 0440
{{- end }}
