# Nodes find each other here, which they must do to become ready. Prometheus finds them here too.
apiVersion: v1
kind: Service
metadata:
  {{- include "trestle.metadata" (list . "-nodes") | nindent 2 }}
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "trestle.selector" . | nindent 4 }}
    trestle/node: "true"
  ports:
    - {name: cluster, port: 10004, targetPort: cluster, appProtocol: tcp}
    - {name: gossip-tcp, port: 10005, targetPort: gossip-tcp, appProtocol: tcp}
    - {name: gossip-udp, port: 10005, targetPort: gossip-udp, protocol: UDP}
    - {name: admin, port: 10006, targetPort: admin, appProtocol: http}
