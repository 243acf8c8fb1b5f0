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
  # The image that goes with each JAX version. As a key of the matrix it would become a label of the runs.
  base:
    engine: docker
    image: localhost/llama-base
    cache: false
    command: |
      image=ghcr.io/rocm/jax-ubu24.rocm720:nightly
      if [ ${{ matrix.jax }} = 0.6.0 ]; then image=rocm/jax:rocm7.0.2-jax0.6.0-py3.12-ubu24; fi
      docker pull $image
      docker tag $image localhost/llama-base

  te:
    workdir: ${{ sources.transformer_engine }}
    container: &image {engine: docker, image: "${{ builds.base }}"}
    env:
      PIP_BREAK_SYSTEM_PACKAGES: 1
      NVTE_FRAMEWORK: jax
      NVTE_USE_ROCM: 1
      NVTE_ROCM_ARCH: ${{ target.architecture }}
      NVTE_FUSED_ATTN_AOTRITON: 0
      HIP_PLATFORM: amd
      CU_NUM: 64
    command: |
      pip install setuptools ninja pybind11 cmake==4.1.0
      sed -i 's/jax[.]extend/jax/g' build_tools/jax.py
      python3 setup.py bdist_wheel -d ${{ build.output }}

  # JAX's ROCm plugin: a release, or last night's build.
  plugin:
    cache: false
    secrets: [GH_TOKEN]
    env: {GH_REPO: ROCm/rocm-jax}
    command: |
      cd ${{ build.output }}
      if [ ${{ matrix.jax }} = 0.6.0 ]; then
        gh release download rocm-jax-v0.6.0 --pattern 'jax_rocm7_*.whl'
      else
        night=$(gh run list --workflow nightly.yml --event schedule --limit 1 --json databaseId --jq '.[0].databaseId')
        gh run download "$night" --name plugin_wheels_r7.2.0
      fi

  # Bazel takes no package from the image, so JAX and the wheels go into the workload's lock file.
  workload:
    workdir: ${{ sources.llama }}
    command: |
      cp -a . ${{ build.output }} && cd ${{ build.output }}
      grep -rlZ --exclude-dir=.git jax_rocm60_ . | xargs -0r sed -i s/jax_rocm60_/jax_rocm7_/g
      mkdir -p wheelhouse
      cp ${{ builds.te }}/*.whl ${{ builds.plugin }}/jax_rocm7_{pjrt-*,plugin-*-cp312-*}.whl wheelhouse
      lock=kylix/third_party/requirements.lock
      sed -i -E '/^(pip|wheel|orbax-checkpoint)\b/d' $lock
      printf '%s\n' {jax,jaxlib}==${{ matrix.jax }} wheel==0.45.1 orbax-checkpoint==0.11.25 aiofiles==25.1.0 >>$lock
      for wheel in wheelhouse/*.whl; do
        echo "$(basename "$wheel" | cut -d- -f1) @ file://$PWD/$wheel" >>$lock
      done
      echo 8.5.0 >.bazelversion
      sed -i '/python.toolchain(/a ignore_root_user_error = True,' MODULE.bazel  # the container's user is root
      # Commit your other changes to the workload, or list them under the source's `patches`: that it takes
      # TRAIN_SETTING from the environment, uses Transformer Engine's attention and trains for 200 steps.

targets:
  mi355: &target
    accelerator: MI355X
    container:
      <<: *image
      setup: |
        wget -qO /usr/local/bin/bazel https://github.com/bazelbuild/bazelisk/releases/download/v1.26.0/bazelisk-linux-amd64
        chmod +x /usr/local/bin/bazel
        apt-get update && apt-get install -y libglib2.0-0
  mi325: {<<: *target, accelerator: MI325X}

benchmarks:
  - name: train_dense
    matrix: {jax: [0.6.0, 0.9.1]}
    workdir: ${{ builds.workload }}
    command: bash -i bazel_run_anynode.sh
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
