# People type their database passwords into this, so put it behind an ingress with TLS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorestream-console
spec:
  # Sessions are held in the process's memory.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: scorestream
      app.kubernetes.io/component: console
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scorestream
        app.kubernetes.io/component: console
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
        - name: console
          image: scorestream
          args: [console, --host, 0.0.0.0, --port, "8001"]
          env:
            - {name: SCORESTREAM_SETTINGS, value: /etc/scorestream/scorestream.toml}
            - {name: SCORESTREAM_DATABASE_URL_FILE, value: /run/secrets/scorestream/database-url}
          ports:
            - {name: http, containerPort: 8001}
          readinessProbe:
            httpGet: {path: /live, port: http}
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
          secret: {secretName: scorestream-console, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: scorestream-console
spec:
  selector:
    app.kubernetes.io/name: scorestream
    app.kubernetes.io/component: console
  ports:
    - {name: http, port: 8001, targetPort: http}
