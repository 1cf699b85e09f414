apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorestream-monitor
spec:
  # Scoring never waits for the monitor, and a second one would count nothing twice.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: scorestream
      app.kubernetes.io/component: monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scorestream
        app.kubernetes.io/component: monitor
    spec:
      automountServiceAccountToken: false
      # A Service named scorestream-kafka would otherwise set SCORESTREAM_KAFKA_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: scorestream
          args: [monitor, --metrics-host, 0.0.0.0, --metrics-port, "9465"]
          env:
            - {name: SCORESTREAM_SETTINGS, value: /etc/scorestream/scorestream.toml}
            - {name: SCORESTREAM_DATABASE_URL_FILE, value: /run/secrets/scorestream/database-url}
            - {name: SCORESTREAM_KAFKA_SASL_USERNAME_FILE, value: /run/secrets/scorestream/kafka-user}
            - {name: SCORESTREAM_KAFKA_SASL_PASSWORD_FILE, value: /run/secrets/scorestream/kafka-password}
          ports:
            - {name: metrics, containerPort: 9465}
          readinessProbe:
            tcpSocket: {port: metrics}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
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
          secret: {secretName: scorestream-monitor, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: scorestream-monitor
spec:
  clusterIP: None
  # Prometheus must also find a pod that is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: scorestream
    app.kubernetes.io/component: monitor
  ports:
    - {name: metrics, port: 9465, targetPort: metrics}
