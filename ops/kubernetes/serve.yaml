# Decisions over HTTP. It speaks no TLS, so put it behind your ingress or mesh.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorestream-serve
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: scorestream
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scorestream
        app.kubernetes.io/component: serve
    spec:
      # SIGTERM lets a server finish the requests in hand.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: scorestream
              app.kubernetes.io/component: serve
      automountServiceAccountToken: false
      # A Service named scorestream-kafka would otherwise set SCORESTREAM_KAFKA_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: scorestream
          args: [serve, --host, 0.0.0.0, --port, "8000", --metrics-host, 0.0.0.0, --metrics-port, "9466"]
          env:
            - {name: SCORESTREAM_SETTINGS, value: /etc/scorestream/scorestream.toml}
            - {name: SCORESTREAM_DATABASE_URL_FILE, value: /run/secrets/scorestream/database-url}
            - {name: SCORESTREAM_SERVE_TOKEN_FILE, value: /run/secrets/scorestream/token}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9466}
          startupProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # An outage of the database leaves a server live but not ready.
          livenessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/scorestream, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/scorestream, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: scorestream}
        - name: secrets
          secret: {secretName: scorestream-serve, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scorestream-serve
spec:
  maxUnavailable: 1
  # Servers that wait out an outage must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: scorestream
      app.kubernetes.io/component: serve
---
apiVersion: v1
kind: Service
metadata:
  name: scorestream-serve
spec:
  selector:
    app.kubernetes.io/name: scorestream
    app.kubernetes.io/component: serve
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: scorestream-serve-metrics
spec:
  clusterIP: None
  # Prometheus must also find a pod that is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: scorestream
    app.kubernetes.io/component: serve
  ports:
    - {name: metrics, port: 9466, targetPort: metrics}
