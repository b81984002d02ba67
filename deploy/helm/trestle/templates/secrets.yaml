{{- /* Only an install makes these. Later, a new value would match neither the running pods nor the account. */}}
{{- if .Release.IsInstall }}
{{- if not (or .Values.clusterSecret.existingSecret (lookup "v1" "Secret" .Release.Namespace (include "trestle.clusterSecret" .))) }}
{{- include "trestle.generatedSecret" (list . "-cluster" "Opaque" (dict "cluster-secret" (randAlphaNum 64))) }}
{{- end }}
{{- if and .Values.init.enabled .Values.init.account (not (or .Values.init.existingSecret (lookup "v1" "Secret" .Release.Namespace (include "trestle.accountSecret" .)))) }}
{{- include "trestle.generatedSecret" (list . "-account" "Opaque" (dict "account-key" (randBytes 64))) }}
{{- end }}
{{- end }}
