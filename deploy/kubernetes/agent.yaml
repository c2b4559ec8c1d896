apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: topowatch-agent
  namespace: topowatch
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: topowatch-agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: topowatch-agent}
    spec:
      # A tainted node is the one most worth watching.
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      # To see who holds the GPUs.
      hostPID: true
      # RoCE addresses belong to the host's interfaces, and the sanitizer must know them.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Where NVIDIA's runtime is not the default one:
      # runtimeClassName: nvidia
      nodeSelector:
        topowatch/agent: "true"
      containers:
        - name: agent
          image: topowatch
          args: [agent, run]
          env:
            - name: TOPOWATCH_HOSTNAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # NVIDIA's runtime adds nvidia-smi and shows every GPU. Asking for nvidia.com/gpu would claim some and hide the rest.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "utility,compute"}
          # Opens GPUs and RDMA adapters without claiming them, locks memory, and reads ACS.
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
          # No CPU limit: throttling would read as lost bandwidth.
          resources:
            requests: {cpu: 10m, memory: 128Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/topowatch, readOnly: true}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: etc, mountPath: /host/etc, readOnly: true}
            - {name: state, mountPath: /var/lib/topowatch-agent}
            - {name: run, mountPath: /run/topowatch}
      volumes:
        - name: config
          projected:
            defaultMode: 0400
            sources:
              - configMap: {name: topowatch-agent}
              - secret:
                  name: topowatch-agent
                  items:
                    - {key: agent.token, path: agent.token}
                    - {key: site.key, path: site.key}
                    - {key: ca.crt, path: ca.crt}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        # The names and ids that the sanitizer looks for.
        - name: etc
          hostPath: {path: /etc, type: Directory}
        - name: state
          hostPath: {path: /var/lib/topowatch-agent, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: /run/topowatch, type: DirectoryOrCreate}
