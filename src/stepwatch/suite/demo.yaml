name: demo
benchmarks:
  - name: transformer
    trainer: builtin
    settings: {steps: 40}
    timeout: 10m
