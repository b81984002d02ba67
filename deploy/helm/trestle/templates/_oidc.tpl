{{/* The list of a node's flags for bearer tokens. */}}
{{- define "trestle.oidcFlags" -}}
{{- with .Values.oidc }}
{{- if or .issuer .audiences .subjectClaim .groupsClaims .kubernetes .caConfigMap }}
{{- if not (and .issuer .audiences) }}
{{- fail "bearer tokens need both oidc.issuer and oidc.audiences" }}
{{- else if not (or $.Values.tls.enabled $.Values.trustedProxies) }}
{{- fail "bearer tokens need tls.enabled or trustedProxies" }}
{{- else if and .kubernetes .caConfigMap }}
{{- fail "give oidc.kubernetes or oidc.caConfigMap, not both" }}
{{- end }}
- {{ print "--oidc-issuer=" .issuer | quote }}
- {{ print "--oidc-audience=" (join "," .audiences) | quote }}
{{- with .subjectClaim }}
- {{ print "--oidc-subject-claim=" . | quote }}
{{- end }}
{{- with .groupsClaims }}
- {{ print "--oidc-groups-claim=" (join "," .) | quote }}
{{- end }}
{{- if or .kubernetes .caConfigMap }}
- --oidc-ca=/etc/trestle/oidc/ca.crt
{{- end }}
{{- if .kubernetes }}
- --oidc-keys=https://kubernetes.default.svc/openid/v1/jwks
- --oidc-token-file=/etc/trestle/oidc/token
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the oidc values. */}}
{{- define "trestle.oidcVolume" -}}
- name: oidc
  projected:
    sources:
      - configMap:
          name: {{ .caConfigMap | default "kube-root-ca.crt" | quote }}
          items: [{key: ca.crt, path: ca.crt}]
      {{- if .kubernetes }}
      - serviceAccountToken: {path: token}
      {{- end }}
{{- end }}
