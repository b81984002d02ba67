{{/*
A Secret that the chart generates. Takes the root, the end of its name, its type and its data in plain text.

It is a hook, rendered only while the Secret is missing, and so is no part of the release: no upgrade, rollback or
uninstall changes or deletes it, and a value that the operator has replaced stays replaced.
*/}}
{{- define "trestle.generatedSecret" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "trestle.metadata" (slice . 0 2) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    # The default policy would delete a Secret of the same name first.
    helm.sh/hook-delete-policy: hook-failed
type: {{ index . 2 }}
data:
  {{- range $key, $value := last . }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
