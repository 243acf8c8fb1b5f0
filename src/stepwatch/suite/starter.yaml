# Run this with `stepwatch run`. `stepwatch list` shows its cases.
name: nightly

defaults:
  timeout: 30m

benchmarks:
  # A small JAX transformer that comes with stepwatch.
  - name: transformer
    trainer: builtin
    matrix: {batch: [8, 16]}
    settings:
      steps: 30
      per_device_batch_size: ${{ matrix.batch }}
    tags: [quick]

  # - name: llama2_7b
  #   trainer: maxtext
  #   workdir: ../maxtext
  #   settings: {model_name: llama2-7b, dataset_type: synthetic, enable_checkpointing: false, steps: 20}

  # Any program that prints a line a step:  stepwatch: {"step": 3, "seconds": 0.512, "loss": 2.31}
  # - name: mine
  #   command: python train.py
  #   secrets: [HF_TOKEN]
