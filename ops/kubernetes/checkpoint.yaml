# Signs the audit log's chains each hour. A failed Job means that they do not extend the last
# checkpoint, or could not be read. Each checkpoint is also printed, for your log store to keep.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: scorestream-checkpoint
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels:
            app.kubernetes.io/name: scorestream
            app.kubernetes.io/component: checkpoint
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
            - name: checkpoint
              image: scorestream
              args: [audit, checkpoint, --key, /run/secrets/scorestream/audit.key, --output, /checkpoints/latest.json]
              env:
                - {name: SCORESTREAM_SETTINGS, value: /etc/scorestream/scorestream.toml}
                - {name: SCORESTREAM_DATABASE_URL_FILE, value: /run/secrets/scorestream/database-url}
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
                - {name: checkpoints, mountPath: /checkpoints}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: settings
              configMap: {name: scorestream}
            - name: secrets
              secret: {secretName: scorestream-checkpoint, defaultMode: 0440}
            - name: checkpoints
              persistentVolumeClaim: {claimName: scorestream-checkpoints}
            - name: tmp
              emptyDir: {sizeLimit: 64Mi}
---
# The database's administrators must not be able to write here.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: scorestream-checkpoints
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
