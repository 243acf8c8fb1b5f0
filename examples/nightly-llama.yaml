# Every night: one Llama training on two JAX versions, each with a Transformer Engine wheel built for it.
#   LLAMA_REPOSITORY=git@github.com:ORG/REPO stepwatch run examples/nightly-llama.yaml --target mi325
name: nightly-llama

sources:
  llama: {git: "${{ env.LLAMA_REPOSITORY || '../llama' }}"}
  transformer_engine:
    git: https://github.com/ROCm/TransformerEngine
    ref: 0e7a1a9e1d997ea42f48028f652453e6f9390b42  # or --set source.transformer_engine=REF
    submodules: true

builds:
  te:
    workdir: ${{ sources.transformer_engine }}
    container: &container
      image: ghcr.io/rocm/jax-ubu24.rocm720:nightly
      pull: always
      setup: |
        export PIP_BREAK_SYSTEM_PACKAGES=1
        # JAX works only with the ROCm plugin of its own version.
        pip install {jax,jaxlib,jax-rocm7-plugin,jax-rocm7-pjrt}==${{ matrix.jax }}
    env:
      NVTE_FRAMEWORK: jax
      NVTE_USE_ROCM: 1
      NVTE_ROCM_ARCH: ${{ target.architecture }}
      NVTE_FUSED_ATTN_AOTRITON: 0
      HIP_PLATFORM: amd
      CU_NUM: 64
    command: |
      pip install setuptools ninja pybind11 cmake
      python3 setup.py bdist_wheel -d ${{ build.output }}

targets:
  mi355: {accelerator: MI355X, container: *container}
  mi325: {accelerator: MI325X, container: *container}

benchmarks:
  - name: train_dense
    matrix: {jax: [0.6.0, 0.9.1]}
    workdir: ${{ sources.llama }}
    command: pip install ${{ builds.te }}/*.whl && bash -i bazel_run_anynode.sh
    timeout: 2h
    env:
      EXECUTOR: base_executor_config
      PROJECT: byllama
      TRAIN_SETTING: ${{ benchmark.name }}
      XLA_FLAGS: >-
        --xla_gpu_enable_latency_hiding_scheduler=True --xla_gpu_enable_triton_gemm=False
        --xla_gpu_enable_cublaslt=True --xla_gpu_enable_command_buffer='' --xla_gpu_autotune_level=4

exports:
  - {format: rocm-jax-db, table: perf_runs, run_tag: ci-run}
