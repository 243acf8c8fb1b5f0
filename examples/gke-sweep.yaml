# A sweep on GKE over the number of TPU slices, the batch size and the shape of the mesh.
name: v6e-sweep

targets:
  gke:
    launcher: kubernetes
    accelerator: v6e
    parallel: 1  # Kueue admits slices one by one, so two cases could each hold half of the quota
    container:
      image: ${{ env.MAXTEXT_IMAGE || 'us-docker.pkg.dev/my-project/images/maxtext:nightly' }}
      pull: always
    kubernetes: {queue: multislice-queue, topology: 4x4, slices: "${{ matrix.slices }}"}

benchmarks:
  - name: llama3_8b
    trainer: maxtext
    timeout: 1h
    matrix:
      slices: [1, 2]
      batch: [2, 4]
      tensor: [1, 4]
    settings:
      model_name: llama3.1-8b
      dataset_type: synthetic
      enable_checkpointing: false
      steps: 30
      max_target_length: 8192
      per_device_batch_size: ${{ matrix.batch }}
      ici_fsdp_parallelism: -1
      ici_tensor_parallelism: ${{ matrix.tensor }}

exports:
  - {format: bigquery, project: my-project}
