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
    nic: thor2  # or pollara or mellanox: see `ls /sys/class/infiniband` on a node
    env:
      NCCL_SOCKET_IFNAME: eth0  # see `ls /sys/class/net`
      XLA_PYTHON_CLIENT_MEM_FRACTION: .93  # as on several nodes, so that one node compares with them

benchmarks:
  - name: llama2_70b
    uses: jax_maxtext_train_llama-2-70b
    matrix: {nodes: [1, 2, 4, 8]}
    nodes: ${{ matrix.nodes }}
    hang_timeout: 30m
