# The gateway's name inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: elkhorn-gateway
spec:
  selector:
    app.kubernetes.io/name: elkhorn-gateway
  ports:
    - {name: http, port: 32168, targetPort: http}
    - {name: zmq, port: 5555, targetPort: zmq}
