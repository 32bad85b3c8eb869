# One gateway, which owns the stick.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: elkhorn-gateway
spec:
  replicas: 1
  # A rolling update would never end: the new pod cannot open the Coral while the old one has it.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: elkhorn-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: elkhorn-gateway
    spec:
      nodeSelector:
        coral: usb
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        # The number of the node's group that may open the stick.
        supplementalGroups: [46]
      containers:
        - name: gateway
          image: elkhorn-gateway
          args:
            - --device=usb
            - --http=0.0.0.0:32168
            - --token-file=/secret/token
            # The key covers HTTP only. Only network-policy.yaml guards ZeroMQ and its uploads.
            - --zmq=tcp://0.0.0.0:5555
            - --allow-anyone
            - --allow-upload
            - --drain-seconds=10
          ports:
            - {name: http, containerPort: 32168}
            - {name: zmq, containerPort: 5555}
          # Opening a stick can take a minute.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 45
          # A restart does not bring back a lost stick, so only readiness follows the device.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          # No processor limit, since a throttled request can miss Frigate's 200 ms.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            # The stick gets a new device node with its firmware. Kubernetes has no device rules,
            # so only a privileged container may open a node that appears after it has started.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: usb, mountPath: /dev/bus/usb}
            - {name: secret, mountPath: /secret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: usb
          hostPath: {path: /dev/bus/usb, type: Directory}
        - name: secret
          secret: {secretName: elkhorn-gateway}
        - name: tmp
          emptyDir: {}
