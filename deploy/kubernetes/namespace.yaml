apiVersion: v1
kind: Namespace
metadata:
  name: topowatch
  labels:
    # The agent needs the host's processes, network and devices.
    pod-security.kubernetes.io/enforce: privileged
