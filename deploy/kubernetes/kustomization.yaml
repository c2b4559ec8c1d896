apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: topowatch
resources: [namespace.yaml, collector.yaml, agent.yaml]
images:
  - name: topowatch
    newName: registry.example.org/topowatch
    newTag: latest
# A generated name changes with the content, so an edit restarts the pods.
configMapGenerator:
  - name: topowatch-collector
    files: [collector.toml]
  - name: topowatch-agent
    files: [agent.toml]
    # The pairs Job asks for this one by name, and the agent reads it afresh in each cycle.
    options:
      disableNameSuffixHash: true
