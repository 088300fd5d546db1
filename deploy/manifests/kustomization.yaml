apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# For the fault history, also apply ../helm/plimsoll/crds. It is not listed here, so that deleting these keeps the history.
resources:
  - namespace.yaml
  - plimsoll.yaml
# No image is published yet: build the Dockerfile and name yours here.
images:
  - name: localhost/plimsoll
    newName: localhost/plimsoll
