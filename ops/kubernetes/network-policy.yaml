# The metrics have no login, so only Prometheus's namespace may reach these pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: scorestream
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: scorestream
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
