# Four model families, shrunk until real MaxText trains them on a CPU.
#   MAXTEXT_PYTHON=/path/to/venv/bin/python stepwatch run examples/maxtext-cpu.yaml
name: maxtext-cpu

targets:
  local: {accelerator: cpu}

defaults:
  trainer: maxtext
  python: ${{ env.MAXTEXT_PYTHON || 'python3' }}
  timeout: 10m
  env:
    # Google's clients would look for a cloud metadata server.
    NO_GCE_CHECK: true
    TPU_SKIP_MDS_QUERY: 1
    # With no flag at all, MaxText dumps every compiled module into /tmp.
    XLA_FLAGS: --xla_force_host_platform_device_count=1
  settings:
    steps: 20
    dataset_type: synthetic
    attention: dot_product
    override_model_config: true
    base_emb_dim: 128
    base_mlp_dim: 512
    base_num_decoder_layers: 2
    base_num_query_heads: 4
    base_num_kv_heads: 4
    head_dim: 32
    vocab_size: 1024
    max_target_length: 128
    per_device_batch_size: 8
    enable_checkpointing: false
    enable_goodput_recording: false
    monitor_goodput: false
    use_vertex_tensorboard: false
    jax_cache_dir: ${{ run.work }}/cache

benchmarks:
  - name: llama2
    settings: {model_name: llama2-7b}
  - name: gemma
    settings: {model_name: gemma-2b, base_num_kv_heads: 1}
  - name: gpt3
    settings: {model_name: gpt3-52k}
  - name: mixtral
    settings:
      model_name: mixtral-8x7b
      num_experts: 4
      base_moe_mlp_dim: 512
      base_num_kv_heads: 2
      megablox: false
      sparse_matmul: false
