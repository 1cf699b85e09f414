apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorestream-worker
spec:
  # More workers than the input has partitions would only stand by.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: scorestream
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scorestream
        app.kubernetes.io/component: worker
    spec:
      # SIGTERM lets a worker finish its batch and leave the group.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: scorestream
              app.kubernetes.io/component: worker
      automountServiceAccountToken: false
      # A Service named scorestream-kafka would otherwise set SCORESTREAM_KAFKA_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: scorestream
          args: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
          env:
            - {name: SCORESTREAM_SETTINGS, value: /etc/scorestream/scorestream.toml}
            - {name: SCORESTREAM_DATABASE_URL_FILE, value: /run/secrets/scorestream/database-url}
            - {name: SCORESTREAM_KAFKA_SASL_USERNAME_FILE, value: /run/secrets/scorestream/kafka-user}
            - {name: SCORESTREAM_KAFKA_SASL_PASSWORD_FILE, value: /run/secrets/scorestream/kafka-password}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /live, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          # An outage of Kafka or the database leaves a worker live but not ready.
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            # A worker stays well under 1Gi, except while it opens a gzip record batch that has
            # grown a thousandfold. Killed for that, it would meet the same batch at every start.
            limits: {memory: 4Gi}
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
          secret: {secretName: scorestream-worker, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scorestream-worker
spec:
  maxUnavailable: 1
  # Workers that wait out an outage must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: scorestream
      app.kubernetes.io/component: worker
---
apiVersion: v1
kind: Service
metadata:
  name: scorestream-worker
spec:
  clusterIP: None
  # Prometheus must also find a pod that is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: scorestream
    app.kubernetes.io/component: worker
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
