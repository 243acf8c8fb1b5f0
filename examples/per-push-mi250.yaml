# On every push: build the ROCm JAX wheels and image from this checkout, then train four models in it.
name: per-push

sources:
  rocm_jax: {git: "${{ env.GITHUB_WORKSPACE || 'https://github.com/ROCm/rocm-jax' }}"}
  jax: {git: "https://github.com/ROCm/jax", ref: rocm-jaxlib-v0.8.2}  # the JAX of rocm-jax's build/requirements.txt
  maxtext: {git: "https://github.com/ROCm/maxtext", ref: rv_jax}

builds:
  image:
    workdir: ${{ sources.rocm_jax }}
    engine: docker
    image: jax-ubu24.rocm720
    # The image installs the plugin and jaxlib from these wheels, for each of its four Pythons.
    command: |
      python3 build/ci_build --compiler=clang --python-versions=3.11,3.12,3.13,3.14 --rocm-version=7.2.0 \
        --jax-source-dir=${{ sources.jax }} dist_wheels
      mkdir -p wheelhouse && cp jax_rocm_plugin/wheelhouse/*.whl wheelhouse
      python3 build/ci_build --rocm-version=7.2.0 build_dockers --filter=ubu24

targets:
  mi250:
    accelerator: MI250
    workdir: ${{ sources.maxtext }}
    env: {PIP_BREAK_SYSTEM_PACKAGES: 1}
    container:
      engine: docker
      image: ${{ builds.image }}
      # Left to itself, pip would replace the JAX that is being measured.
      setup: |
        command -v git || { apt-get update && apt-get install -y git; }
        pip install -r requirements.txt $(pip list --format=freeze | grep -E '^jax(lib)?==')

benchmarks:
  - {name: llama2_7b, uses: llama2_7b}
  - {name: gemma_2b, uses: gemma_2b}
  - {name: gpt3_6b, uses: gpt3_6b}
  - {name: mixtral_8x1b, uses: mixtral_8x1b}  # brings its own XLA_PYTHON_CLIENT_MEM_FRACTION

exports:
  - {format: summary-json, output: summary.json}
