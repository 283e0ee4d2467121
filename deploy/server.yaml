apiVersion: apps/v1
kind: Deployment
metadata:
  name: hutch
  namespace: hutch
spec:
  replicas: 2
  selector:
    matchLabels: {app: hutch}
  template:
    metadata:
      labels: {app: hutch}
    spec:
      serviceAccountName: hutch
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hutch
          image: hutch
          args:
            - serve
            - --backend=kubernetes
            - --bind=0.0.0.0
            - --server-name=hutch.hutch
            - --server-name=hutch.hutch.svc
            - --server-name=hutch.hutch.svc.cluster.local
          env:
            - {name: HUTCH_KUBERNETES, value: /etc/hutch/kubernetes.yaml}
            - name: HUTCH_TOKEN
              valueFrom:
                secretKeyRef: {name: hutch-token, key: token}
          ports:
            - {name: http, containerPort: 8420}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/hutch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: hutch}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: hutch
  namespace: hutch
spec:
  selector: {app: hutch}
  ports:
    - {name: http, port: 8420, targetPort: http}
