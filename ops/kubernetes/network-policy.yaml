# The metrics have no login, so only Prometheus's namespace may reach them. The HTTP API and the
# console are open to the namespaces that you label scorestream-client=true.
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
    - from:
        - namespaceSelector:
            matchLabels:
              scorestream-client: "true"
      ports:
        - port: http
