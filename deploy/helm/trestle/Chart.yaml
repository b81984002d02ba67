apiVersion: v2
name: trestle
description: Replicated table storage that speaks Azure Table storage's protocol
type: application
version: 0.2.0
appVersion: 0.2.0
# The image has no shell, so the pause before a pod stops is the kubelet's own "sleep" action.
kubeVersion: ">=1.30.0-0"
