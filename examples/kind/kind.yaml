# A kind cluster that passes the node ports of cluster.yaml on to this machine:
#   make kind-up KIND_CONFIG=examples/kind/kind.yaml KIND_EXAMPLE=examples/kind/cluster.yaml
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 30080, hostPort: 30080, listenAddress: 127.0.0.1}
      - {containerPort: 30081, hostPort: 30081, listenAddress: 127.0.0.1}
      - {containerPort: 30082, hostPort: 30082, listenAddress: 127.0.0.1}
      - {containerPort: 30083, hostPort: 30083, listenAddress: 127.0.0.1}
