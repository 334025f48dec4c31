apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway.yaml, cell.yaml, network.yaml]

images:
  - {name: tollgate, newName: registry.example.com/tollgate, newTag: your-version}

# With no hash in its name, a change reaches the running pods, which reload it.
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator:
  - {name: tollgate, files: [tollgate.yaml]}
