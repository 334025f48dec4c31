# Anyone may call a gateway, only Tollgate a cell, and only the namespace monitoring an admin listener.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tollgate}
spec:
  podSelector: &tollgate
    matchExpressions: [{key: app, operator: In, values: [tollgate-gateway, tollgate-cell]}]
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
    - from: [{podSelector: *tollgate}]
      ports: [{port: link}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: admin}]
