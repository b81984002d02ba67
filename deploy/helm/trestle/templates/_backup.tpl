{{/* The volumes, mounts and variables that a backup needs besides those of any Job. Takes the values of backup. */}}
{{- define "trestle.backupPlace" -}}
{{- $ca := and .s3.url (or .s3.ca.existingConfigMap .s3.ca.existingSecret) -}}
{{- $role := and .s3.url .s3.role.arn -}}
volumes:
  {{- with .existingClaim }}
  - {name: backups, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
  {{- if $ca }}
  - name: s3-ca
    {{- if .s3.ca.existingSecret }}
    secret:
      secretName: {{ quote $ca }}
    {{- else }}
    configMap:
      name: {{ quote $ca }}
    {{- end }}
      items: [{key: {{ quote .s3.ca.key }}, path: ca.crt}]
  {{- end }}
  {{- if $role }}
  - name: s3-token
    projected:
      sources: [{serviceAccountToken: {audience: {{ quote .s3.role.audience }}, path: token}}]
  {{- end }}
volumeMounts:
  {{- if .existingClaim }}
  - {name: backups, mountPath: /var/backups/trestle}
  {{- end }}
  {{- if $ca }}
  - {name: s3-ca, mountPath: /etc/trestle/s3-ca, readOnly: true}
  {{- end }}
  {{- if $role }}
  - {name: s3-token, mountPath: /etc/trestle/s3-token, readOnly: true}
  {{- end }}
env:
  {{- if $ca }}
  - {name: AWS_CA_BUNDLE, value: /etc/trestle/s3-ca/ca.crt}
  {{- end }}
  {{- if $role }}
  - {name: AWS_ROLE_ARN, value: {{ quote $role }}}
  - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /etc/trestle/s3-token/token}
  {{- end }}
  {{- range .extraEnv }}
  - {{ toJson . }}
  {{- end }}
envFrom:
  {{- with and .s3.url .s3.existingSecret }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
