# Llama 2 70B on 1 to 8 nodes of a Slurm cluster. The report shows its scaling efficiency.
name: llama-70b-scaling

targets:
  cluster:
    launcher: slurm
    accelerator: MI300X
    devices_per_node: 8
    workdir: /workspace/maxtext
    container: {engine: docker, image: "docker.io/rocm/jax-training:maxtext-v26.2"}
    settings: {shardy: false}  # as AMD tunes this image; true from v26.5 on
    env:
      # These describe your fabric: see `ls /sys/class/infiniband /sys/class/net` on a node.
      NCCL_SOCKET_IFNAME: eth0
      NCCL_IB_HCA: rdma0,rdma1,rdma2,rdma3,rdma4,rdma5,rdma6,rdma7
      NCCL_IB_GID_INDEX: 1
      XLA_PYTHON_CLIENT_MEM_FRACTION: .93

benchmarks:
  - name: llama2_70b
    uses: jax_maxtext_train_llama-2-70b
    matrix: {nodes: [1, 2, 4, 8]}
    nodes: ${{ matrix.nodes }}
    hang_timeout: 30m
