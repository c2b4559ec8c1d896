apiVersion: v1
kind: Service
metadata:
  name: topowatch-collector
  namespace: topowatch
spec:
  selector: {app.kubernetes.io/name: topowatch-collector}
  ports:
    - {name: https, port: 9473, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: topowatch-collector
  namespace: topowatch
spec:
  # More than one needs PostgreSQL. Agents keep their reports while this one restarts.
  replicas: 1
  serviceName: topowatch-collector
  selector:
    matchLabels: {app.kubernetes.io/name: topowatch-collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: topowatch-collector}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Or each start would open the tokens to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: topowatch
          args: [collector, serve, --config, /etc/topowatch/collector.toml]
          ports:
            - {name: https, containerPort: 9473}
          # A start may migrate the database.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /-/healthy}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /-/healthy}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /-/ready}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/topowatch, readOnly: true}
            - {name: state, mountPath: /var/lib/topowatch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: topowatch-collector}
              - secret:
                  name: topowatch-collector-tls
                  items:
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
