apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scorestream
resources:
  - migration.yaml
  - topics.yaml
  - worker.yaml
  - monitor.yaml
  - serve.yaml
  - console.yaml
  - checkpoint.yaml
  - network-policy.yaml
images:
  - name: scorestream
    newName: registry.example.com/scorestream
    newTag: 0.2.0
# Its name ends in a hash, so a change of settings rolls the pods.
configMapGenerator:
  - name: scorestream
    files: [scorestream.toml]
