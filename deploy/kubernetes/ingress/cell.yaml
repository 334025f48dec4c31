# A StatefulSet for its pods' stable names. All their state is in PostgreSQL.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: tollgate-cell}
spec:
  replicas: 2 # Each is listed in tollgate.yaml.
  serviceName: tollgate-cell
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: tollgate-cell}}
  template:
    metadata:
      labels: {app: tollgate-cell}
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: tollgate-cell}}
      containers:
        - name: cell
          image: tollgate
          args: [cell, --config, /etc/tollgate/tollgate.yaml, --name, cell-0, --listen, ":7000"]
          ports:
            - {name: link, containerPort: 7000}
            - {name: admin, containerPort: 9090}
          startupProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 2}
          resources: {requests: {cpu: "1", memory: 512Mi}, limits: {memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/tollgate, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: tollgate}}
        - {name: secrets, secret: {secretName: tollgate, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: tollgate-cell}
spec:
  clusterIP: None
  # A cell is not ready until tollgate cells init or confirm has reached it. Gateways check each instance themselves.
  publishNotReadyAddresses: true
  selector: {app: tollgate-cell}
  ports:
    - {name: link, port: 7000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tollgate-cell}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: tollgate-cell}}
