# Node-to-node probes on four nodes that run the agent. For N nodes, set completions and parallelism to N,
# and the range of --hosts to [0-(N-1)]. The pod is the agent's, and agent.yaml gives the reasons for its settings.
apiVersion: v1
kind: Service
metadata:
  name: topowatch-pairs
  namespace: topowatch
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ipFamilies: [IPv4]
  selector: {app.kubernetes.io/name: topowatch-pairs}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: topowatch-pairs
  namespace: topowatch
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A pod that fails is not tried again, and does not end the others.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {app.kubernetes.io/name: topowatch-pairs}
    spec:
      restartPolicy: Never
      subdomain: topowatch-pairs
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: topowatch-pairs}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
        - {key: amd.com/gpu, operator: Exists}
      automountServiceAccountToken: false
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Where NVIDIA's runtime is not the default one:
      # runtimeClassName: nvidia
      nodeSelector:
        topowatch/agent: "true"
      containers:
        - name: pairs
          image: registry.example.org/topowatch:latest
          args:
            - probe
            - pairs
            - --hosts=topowatch-pairs-[0-3].topowatch-pairs
            - --me=topowatch-pairs-$(INDEX).topowatch-pairs
            - --deadline=300
          env:
            - name: TOPOWATCH_HOSTNAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "utility,compute"}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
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
        - name: etc
          hostPath: {path: /etc, type: Directory}
        - name: state
          hostPath: {path: /var/lib/topowatch-agent, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: /run/topowatch, type: DirectoryOrCreate}
