name: pytorch
benchmarks:
  - name: classifier
    command: torchrun --standalone --nproc-per-node=2 train.py --read-ms ${{ settings.read_ms }}
    settings: {read_ms: 2}
    instrument: torch
