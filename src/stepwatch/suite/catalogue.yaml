# The catalogue: MaxText benchmarks as AMD tunes them for each GPU. It is a suite like any other.
name: catalogue

targets:
  rocm: &rocm
    container: {image: "docker.io/rocm/jax-training:maxtext-v26.2"}
    workdir: /workspace/maxtext
    # This image predates Shardy as the only partitioner. From v26.5 on it must be true.
    settings: {shardy: false}
  primus:
    container:
      image: docker.io/rocm/jax-training:maxtext-v26.7
      # MAD installs these when it builds its image. pip asks an index only for what this one lacks.
      setup: >-
        pip install --quiet --retries 0 -r requirements-jax.txt >/dev/null 2>&1 ||
        echo "pip could not install requirements-jax.txt. If a module is missing, add it to an image, and --set image=NAME."
    workdir: /workspace/Primus
  # As MAD's sbatch script asks for nodes, and with the network card that it is written for.
  slurm: {<<: *rocm, launcher: slurm, devices_per_node: 8, nic: pollara}

exports:
  - {format: perf-csv, output: perf.csv}

defaults:
  trainer: maxtext
  timeout: 2h
  accelerators:
    # With WarpSpeed, which is on by default, the loss becomes NaN.
    MI350X: &no_warp_speed {env: {RCCL_WARP_SPEED_AUTO: 0}}
    MI355X: *no_warp_speed
  settings:
    dataset_type: synthetic
    dtype: bfloat16
    weight_dtype: bfloat16
    enable_checkpointing: false
    enable_goodput_recording: false
    monitor_goodput: false

benchmarks:
  # ROCm JAX's own per-push benchmarks. They fit every GPU from MI250 on, and need no Transformer Engine.
  - name: llama2_7b
    tags: [rocm-jax]
    settings:
      <<: &per_push {steps: 20, attention: dot_product, scan_layers: false, remat_policy: full, use_iota_embed: true}
      model_name: llama2-7b
      per_device_batch_size: 8
      max_target_length: 1028
      remat_policy: minimal_flash
  - name: gemma_2b
    tags: [rocm-jax]
    settings: {<<: *per_push, model_name: gemma-2b, per_device_batch_size: 4, max_target_length: 1028}
  - name: gpt3_6b
    tags: [rocm-jax]
    settings: {<<: *per_push, model_name: gpt3-6b, per_device_batch_size: 12, max_target_length: 1024}
  - name: mixtral_8x1b
    tags: [rocm-jax]
    env: {XLA_PYTHON_CLIENT_MEM_FRACTION: 0.95}
    settings:
      <<:
        - *per_push
        - &experts {ici_expert_parallelism: -1, ici_fsdp_parallelism: 1, megablox: false, sparse_matmul: false}
      model_name: mixtral-8x7b
      per_device_batch_size: 8
      max_target_length: 1024
      capacity_factor: 1

  # MAD's benchmarks. Where a setting differs by GPU, MI350X and MI355X have theirs under `accelerators`.
  - &llama2_7b
    name: jax_maxtext_train_llama-2-7b
    tags: [jax, training, llama2, Llama-2-7B]
    only_on: &both [MI300X, MI325X, MI350X, MI355X]
    env: &env
      XLA_PYTHON_CLIENT_MEM_FRACTION: .97
      GPU_MAX_HW_QUEUES: 2
      HIP_FORCE_DEV_KERNARG: 1
      HSA_FORCE_FINE_GRAIN_PCIE: 1
      NVTE_ALLOW_NONDETERMINISTIC_ALGO: 1
      NVTE_USE_HIPBLASLT: 1
      NVTE_FUSED_ATTN: 1
      NVTE_FUSED_ATTN_CK: 1
      NVTE_FUSED_ATTN_AOTRITON: 0
      NVTE_CK_USES_FWD_V3: 1
      NVTE_CK_USES_BWD_V3: 1
      NVTE_CK_IS_V3_ATOMIC_FP32: 0
      NVTE_CK_HOW_V3_BF16_CVT: 2
      XLA_FLAGS: >-
        --xla_gpu_enable_latency_hiding_scheduler=True --xla_gpu_enable_triton_gemm=False
        --xla_gpu_enable_cublaslt=True --xla_gpu_enable_command_buffer='' --xla_gpu_autotune_level=4
        --xla_gpu_memory_limit_slop_factor=95 --xla_gpu_enable_all_gather_combine_by_dim=false
        --xla_gpu_reduce_scatter_combine_threshold_bytes=8589934592
        --xla_gpu_all_gather_combine_threshold_bytes=8589934592
    several_nodes: &several_nodes
      env:
        XLA_PYTHON_CLIENT_MEM_FRACTION: .93  # RCCL's buffers need the rest
        CUDA_DEVICE_MAX_CONNECTIONS: 1
        HSA_ENABLE_IPC_MODE_LEGACY: 1
        HSA_NO_SCRATCH_RECLAIM: 1
        NCCL_CHECKS_DISABLE: 1
        NCCL_CROSS_NIC: 2
        NCCL_IB_QPS_PER_CONNECTION: 4
        NCCL_NCHANNELS_PER_NET_PEER: 4
        NCCL_NSOCKS_PERTHREAD: 4
        NCCL_SOCKET_NTHREADS: 8
    settings: &llama2_7b_settings
      <<:
        - &tuned
          attention: cudnn_flash_te
          use_iota_embed: true
          logits_dot_in_fp32: false
          packing: true
          max_segments_per_seq: 32
          scan_layers: true
          dcn_data_parallelism: -1
          dcn_fsdp_parallelism: 1
        - &dense {ici_fsdp_parallelism: 8}
      model_name: llama2-7b
      per_device_batch_size: 12
      max_target_length: 4096
      steps: 50
      remat_policy: minimal_flash
    accelerators:
      <<: &by_gpu
        MI300X: &gfx942 {env: &no_reclaim {HSA_NO_SCRATCH_RECLAIM: 1}}
        MI325X: *gfx942
        MI350X: &gfx950 {settings: &rest {ici_tensor_sequence_parallelism: -1}}
        MI355X: *gfx950
      # MAD's own file for these GPUs does not scan the layers. Primus's does, and so does that entry below.
      MI300X: &unscanned {env: *no_reclaim, settings: {scan_layers: false}}
      MI325X: *unscanned

  - &llama2_70b
    <<: *llama2_7b
    name: jax_maxtext_train_llama-2-70b
    tags: [jax, training, llama2, Llama-2-70B]
    accelerators: *by_gpu
    settings: &llama2_70b_settings
      <<: *llama2_7b_settings
      model_name: llama2-70b
      per_device_batch_size: 15
      steps: 30
      remat_policy: full

  - &llama3_8b
    <<: *llama2_7b
    name: jax_maxtext_train_llama-3.1-8b
    tags: [jax, training, llama3, Llama-3.1-8B]
    settings: &llama3_8b_settings
      {<<: *llama2_7b_settings, model_name: llama3-8b, per_device_batch_size: 4, max_target_length: 8192}
    accelerators:
      <<: *by_gpu
      MI350X: &batch_9 {settings: {<<: *rest, per_device_batch_size: 9}}
      MI355X: *batch_9

  - &llama31_70b
    <<: *llama3_8b
    name: jax_maxtext_train_llama-3.1-70b
    tags: [jax, training, llama3, Llama-3.1-70B]
    settings: &llama31_70b_settings
      {<<: *llama3_8b_settings, model_name: llama3-70b, per_device_batch_size: 7, steps: 30, remat_policy: full}
    accelerators:
      <<: *by_gpu
      MI350X: &batch_10 {settings: {<<: *rest, per_device_batch_size: 10}}
      MI355X: *batch_10

  - &llama33_70b
    <<: *llama31_70b
    name: jax_maxtext_train_llama-3.3-70b
    tags: [jax, training, llama3, Llama-3.3-70B]
    settings: &llama33_70b_settings {<<: *llama31_70b_settings, model_name: llama3.3-70b}

  # Tuned only in fp8. On 4 nodes, set per_device_batch_size to 3.
  - <<: *llama3_8b
    name: jax_maxtext_train_llama-3.1-405b
    tags: [jax, training, llama3, Llama-3.1-405B]
    only_on: &newer [MI350X, MI355X]
    nodes: 8
    settings:
      <<: *llama31_70b_settings
      model_name: llama3.1-405b
      per_device_batch_size: 5
      steps: 20
      quantization: fp8
      ici_fsdp_parallelism: -1
      dcn_fsdp_parallelism: -1
      dcn_data_parallelism: 1
    accelerators: {}

  - &deepseek
    <<: *llama2_7b
    name: jax_maxtext_train_deepseek-v2-lite-16b
    tags: [jax, training, deepseekv2, DeepSeek-V2-lite]
    settings: &deepseek_settings
      <<: [*tuned, *experts]
      model_name: deepseek2-16b
      per_device_batch_size: 8
      max_target_length: 4096
      steps: 50
      remat_policy: minimal_flash
      capacity_factor: 1.25
      sharding_tolerance: 0.05
    accelerators: {MI300X: *gfx942, MI325X: *gfx942}

  - &mixtral
    <<: *llama2_7b
    name: jax_maxtext_train_mixtral-8x7b
    tags: [jax, training, mixtral, Mixtral-8x7B]
    settings: &mixtral_settings
      <<: [*tuned, *experts]
      model_name: mixtral-8x7b
      per_device_batch_size: 12
      max_target_length: 4096
      steps: 40
      remat_policy: save_dot_with_context_except_mlp
      capacity_factor: 1
    accelerators:
      <<: *by_gpu
      MI350X: &batch_11 {settings: {per_device_batch_size: 11, remat_policy: minimal}}
      MI355X: *batch_11

  - &qwen3_14b
    <<: *llama2_7b
    name: jax_maxtext_train_qwen3-14b
    tags: [jax, training, qwen3, Qwen3-14B]
    settings: &qwen3_14b_settings
      {<<: *llama3_8b_settings, model_name: qwen3-14b, per_device_batch_size: 2, steps: 20}
    accelerators:
      <<: *by_gpu
      MI350X: &batch_4 {settings: {per_device_batch_size: 4}}
      MI355X: *batch_4

  - &qwen3_30b
    <<: *qwen3_14b
    name: jax_maxtext_train_qwen3-30b-a3b
    tags: [jax, training, qwen3, Qwen3-30B-A3B]
    settings: &qwen3_30b_settings
      <<: [*tuned, *experts]
      model_name: qwen3-30b-a3b
      per_device_batch_size: 2
      max_target_length: 8192
      steps: 20
      remat_policy: minimal
      capacity_factor: 1

  # A MaxText configuration file of your own, with the tuned variables and no setting of ours.
  - name: jax_maxtext_train_config
    only_on: *both
    env: *env
    several_nodes: *several_nodes
    accelerators: {MI300X: *gfx942, MI325X: *gfx942}
    settings: &no_settings
      dataset_type:
      dtype:
      weight_dtype:
      enable_checkpointing:
      enable_goodput_recording:
      monitor_goodput:

  # The quantized twins. MI300X and MI325X have only the NANOO kind of fp8, and the newer GPUs only OCP's.
  - <<: *llama2_7b
    name: jax_maxtext_train_llama-2-7b_nanoo_fp8
    tags: [jax, training, llama2]
    only_on: &older [MI300X, MI325X]
    settings: {<<: *llama2_7b_settings, quantization: nanoo_fp8}
  - <<: *llama2_7b
    name: jax_maxtext_train_llama-2-7b_fp8
    tags: [jax, training, llama2]
    only_on: *newer
    settings: {<<: *llama2_7b_settings, quantization: fp8}
  - <<: *llama2_70b
    name: jax_maxtext_train_llama-2-70b_nanoo_fp8
    tags: [jax, training, llama2]
    only_on: *older
    settings: {<<: *llama2_70b_settings, quantization: nanoo_fp8}
  - <<: *llama2_70b
    name: jax_maxtext_train_llama-2-70b_fp8
    tags: [jax, training, llama2]
    only_on: *newer
    settings: {<<: *llama2_70b_settings, quantization: fp8}
  - <<: *llama3_8b
    name: jax_maxtext_train_llama-3.1-8b_nanoo_fp8
    tags: [jax, training, llama3]
    only_on: *older
    settings: {<<: *llama3_8b_settings, quantization: nanoo_fp8}
  - <<: *llama3_8b
    name: jax_maxtext_train_llama-3.1-8b_fp8
    tags: [jax, training, llama3]
    only_on: *newer
    settings: {<<: *llama3_8b_settings, quantization: fp8}
  - <<: *llama31_70b
    name: jax_maxtext_train_llama-3.1-70b_fp8
    tags: [jax, training, llama3]
    only_on: *newer
    settings: {<<: *llama31_70b_settings, quantization: fp8}
  - <<: *llama33_70b
    name: jax_maxtext_train_llama-3.3-70b_fp8
    tags: [jax, training, llama3]
    only_on: *newer
    settings: {<<: *llama33_70b_settings, quantization: fp8}
  - <<: *deepseek
    name: jax_maxtext_train_deepseek-v2-lite-16b_nanoo_fp8
    tags: [jax, training, deepseekv2]
    only_on: *older
    settings: {<<: *deepseek_settings, quantization: nanoo_fp8}
  - <<: *deepseek
    name: jax_maxtext_train_deepseek-v2-lite-16b_fp8
    tags: [jax, training, deepseekv2]
    only_on: *newer
    settings: {<<: *deepseek_settings, quantization: fp8}
  - <<: *mixtral
    name: jax_maxtext_train_mixtral-8x7b_nanoo_fp8
    tags: [jax, training, mixtral]
    only_on: *older
    settings: {<<: *mixtral_settings, quantization: nanoo_fp8}
  - <<: *mixtral
    name: jax_maxtext_train_mixtral-8x7b_fp8
    tags: [jax, training, mixtral]
    only_on: *newer
    settings: {<<: *mixtral_settings, quantization: fp8}
  - <<: *qwen3_14b
    name: jax_maxtext_train_qwen3-14b_nanoo_fp8
    tags: [jax, training, qwen3]
    only_on: *older
    settings: {<<: *qwen3_14b_settings, quantization: nanoo_fp8}
  - <<: *qwen3_14b
    name: jax_maxtext_train_qwen3-14b_fp8
    tags: [jax, training, qwen3]
    only_on: *newer
    settings: {<<: *qwen3_14b_settings, quantization: fp8}
  - <<: *qwen3_30b
    name: jax_maxtext_train_qwen3-30b-a3b_nanoo_fp8
    tags: [jax, training, qwen3]
    only_on: *older
    settings: {<<: *qwen3_30b_settings, quantization: nanoo_fp8}
  - <<: *qwen3_30b
    name: jax_maxtext_train_qwen3-30b-a3b_fp8
    tags: [jax, training, qwen3]
    only_on: *newer
    settings: {<<: *qwen3_30b_settings, quantization: fp8}

  # MAD's benchmarks as it runs them through Primus, whose files hold all the settings and variables.
  - &mi300x
    name: jax-maxtext/maxtext_MI300X_llama2_7B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/llama2_7B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama2_7B-bf16-pretrain, bf16]
    only_on: [MI300X]
    trainer: primus
    workdir: /workspace/Primus
    # Primus would run pip at every start, and give up where that cannot reach an index.
    env: {MAXTEXT_PATH: /workspace/maxtext, BACKEND_PATH: /workspace/maxtext, PRIMUS_SKIP_PIP: 1}
    settings: *no_settings
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama2_7B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/llama2_7B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama2_7B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama2_70B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/llama2_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama2_70B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama2_70B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/llama2_70B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama2_70B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama3_8B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/llama3_8B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama3_8B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama3_8B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/llama3_8B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama3_8B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama3_70B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/llama3_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama3_70B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_llama3.3_70B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/llama3.3_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, llama3.3_70B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_deepseek_v2_16B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/deepseek_v2_16B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, deepseek_v2_16B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_deepseek_v2_16B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/deepseek_v2_16B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, deepseek_v2_16B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_gemma4_26B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/gemma4_26B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, gemma4_26B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_gemma4_26B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/gemma4_26B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, gemma4_26B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_gemma4_31B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/gemma4_31B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, gemma4_31B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_gemma4_31B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/gemma4_31B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, gemma4_31B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_mixtral_8x7B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/mixtral_8x7B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, mixtral_8x7B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_mixtral_8x7B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/mixtral_8x7B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, mixtral_8x7B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_qwen3_14B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/qwen3_14B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, qwen3_14B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_qwen3_14B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/qwen3_14B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, qwen3_14B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_qwen3_30B_A3B-bf16-pretrain
    config: examples/maxtext/configs/MI300X/qwen3_30B_A3B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI300X, qwen3_30B_A3B-bf16-pretrain, bf16]
  - <<: *mi300x
    name: jax-maxtext/maxtext_MI300X_qwen3_30B_A3B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI300X/qwen3_30B_A3B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI300X, qwen3_30B_A3B-nanoo_fp8-pretrain, nanoo_fp8]
  - &mi325x
    <<: *mi300x
    name: jax-maxtext/maxtext_MI325X_llama2_7B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/llama2_7B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama2_7B-bf16-pretrain, bf16]
    only_on: [MI325X]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama2_7B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/llama2_7B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama2_7B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama2_70B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/llama2_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama2_70B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama2_70B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/llama2_70B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama2_70B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama3_8B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/llama3_8B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama3_8B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama3_8B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/llama3_8B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama3_8B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama3_70B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/llama3_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama3_70B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_llama3.3_70B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/llama3.3_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, llama3.3_70B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_deepseek_v2_16B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/deepseek_v2_16B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, deepseek_v2_16B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_deepseek_v2_16B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/deepseek_v2_16B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, deepseek_v2_16B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_gemma4_26B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/gemma4_26B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, gemma4_26B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_gemma4_26B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/gemma4_26B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, gemma4_26B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_gemma4_31B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/gemma4_31B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, gemma4_31B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_mixtral_8x7B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/mixtral_8x7B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, mixtral_8x7B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_mixtral_8x7B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/mixtral_8x7B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, mixtral_8x7B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_qwen3_14B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/qwen3_14B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, qwen3_14B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_qwen3_14B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/qwen3_14B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, qwen3_14B-nanoo_fp8-pretrain, nanoo_fp8]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_qwen3_30B_A3B-bf16-pretrain
    config: examples/maxtext/configs/MI325X/qwen3_30B_A3B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI325X, qwen3_30B_A3B-bf16-pretrain, bf16]
  - <<: *mi325x
    name: jax-maxtext/maxtext_MI325X_qwen3_30B_A3B-nanoo_fp8-pretrain
    config: examples/maxtext/configs/MI325X/qwen3_30B_A3B-nanoo_fp8-pretrain.yaml
    tags: [maxtext, jax, MI325X, qwen3_30B_A3B-nanoo_fp8-pretrain, nanoo_fp8]
  - &mi355x
    <<: *mi300x
    name: jax-maxtext/maxtext_MI355X_llama2_7B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/llama2_7B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama2_7B-bf16-pretrain, bf16]
    only_on: *newer
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama2_7B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/llama2_7B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama2_7B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama2_70B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/llama2_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama2_70B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama2_70B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/llama2_70B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama2_70B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama3_8B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/llama3_8B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama3_8B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama3_8B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/llama3_8B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama3_8B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama3_70B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/llama3_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama3_70B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama3_70B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/llama3_70B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama3_70B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama3.3_70B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/llama3.3_70B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama3.3_70B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_llama3.3_70B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/llama3.3_70B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, llama3.3_70B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_deepseek_v2_16B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/deepseek_v2_16B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, deepseek_v2_16B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_deepseek_v2_16B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/deepseek_v2_16B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, deepseek_v2_16B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_gemma4_26B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/gemma4_26B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, gemma4_26B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_gemma4_26B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/gemma4_26B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, gemma4_26B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_gemma4_31B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/gemma4_31B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, gemma4_31B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_gemma4_31B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/gemma4_31B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, gemma4_31B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_mixtral_8x7B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/mixtral_8x7B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, mixtral_8x7B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_mixtral_8x7B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/mixtral_8x7B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, mixtral_8x7B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_qwen3_14B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/qwen3_14B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, qwen3_14B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_qwen3_14B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/qwen3_14B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, qwen3_14B-fp8-pretrain, fp8]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_qwen3_30B_A3B-bf16-pretrain
    config: examples/maxtext/configs/MI355X/qwen3_30B_A3B-bf16-pretrain.yaml
    tags: [maxtext, jax, MI355X, qwen3_30B_A3B-bf16-pretrain, bf16]
  - <<: *mi355x
    name: jax-maxtext/maxtext_MI355X_qwen3_30B_A3B-fp8-pretrain
    config: examples/maxtext/configs/MI355X/qwen3_30B_A3B-fp8-pretrain.yaml
    tags: [maxtext, jax, MI355X, qwen3_30B_A3B-fp8-pretrain, fp8]
