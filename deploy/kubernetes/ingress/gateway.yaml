# A StatefulSet, since each gateway must find its own nonces again after a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: tollgate-gateway}
spec:
  replicas: 2
  serviceName: tollgate-gateway
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: tollgate-gateway}}
  template:
    metadata:
      labels: {app: tollgate-gateway}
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
          labelSelector: {matchLabels: {app: tollgate-gateway}}
      containers:
        - name: gateway
          image: tollgate
          args: [gateway, --config, /etc/tollgate/tollgate.yaml]
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          startupProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 2}
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/tollgate, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/tollgate}
      volumes:
        - {name: config, configMap: {name: tollgate}}
        - {name: secrets, secret: {secretName: tollgate, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: tollgate-gateway}
spec:
  selector: {app: tollgate-gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: tollgate}
spec:
  tls:
    - {hosts: [pay.example.com], secretName: tollgate-public-tls}
  rules:
    - host: pay.example.com
      http:
        paths:
          - path: /v1
            pathType: Prefix
            backend: {service: {name: tollgate-gateway, port: {name: http}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tollgate-gateway}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: tollgate-gateway}}
