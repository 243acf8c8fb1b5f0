name: tutorial
benchmarks:
  - name: small_lm
    command: python3 train.py
checks:
  ignore: [compilation]  # the stand-in compiles nothing
