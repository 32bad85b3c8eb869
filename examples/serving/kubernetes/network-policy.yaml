# Only Frigate's pods in this namespace may reach ZeroMQ. HTTP has its key, so anyone may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: elkhorn-gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: elkhorn-gateway
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: zmq
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: frigate
    - ports:
        - port: http
