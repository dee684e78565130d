# With kind.yaml, a client on this machine connects at 127.0.0.1:30080, with TLS and SCRAM.
apiVersion: ottla.io/v1
kind: KafkaCluster
metadata:
  name: demo
spec:
  replicas: 3
  storage:
    size: 10Gi
  listeners:
    - name: tls
      port: 9093
    - name: laptop
      port: 9094
      type: nodeport
      # The brokers take 30081 to 30083. Kubernetes hands out ports below 30086 last.
      nodePort: 30080
      advertisedHost: 127.0.0.1
