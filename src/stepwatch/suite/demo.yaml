name: stepwatch-demo
checks:
  ignore: [compilation]  # repeats share a compilation cache, to keep the demo short
benchmarks:
  - name: transformer
    trainer: builtin
    settings: {steps: 40, per_device_batch_size: 2, sequence_length: 32}
    env: {JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS: 0}
    timeout: 10m
