# `elkhorn gateway` on the node that has a Coral USB Accelerator. See ../README.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - network-policy.yaml
images:
  - name: elkhorn-gateway
    newName: registry.example/elkhorn-gateway
    newTag: "1"
