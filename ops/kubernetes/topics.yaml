# Workers refuse to start without their topics, and are restarted until this has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: scorestream-topics
spec:
  backoffLimit: 4
  # A Job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scorestream
        app.kubernetes.io/component: topics
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # A Service named scorestream-kafka would otherwise set SCORESTREAM_KAFKA_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: topics
          image: scorestream
          args: [topics, create, --partitions, "4", --retention-days, "14"]
          env:
            - {name: SCORESTREAM_SETTINGS, value: /etc/scorestream/scorestream.toml}
            - {name: SCORESTREAM_KAFKA_SASL_USERNAME_FILE, value: /run/secrets/scorestream/kafka-user}
            - {name: SCORESTREAM_KAFKA_SASL_PASSWORD_FILE, value: /run/secrets/scorestream/kafka-password}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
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
          secret: {secretName: scorestream-topics, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
