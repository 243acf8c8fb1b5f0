# PyTorch, for real torchrun. With pip, which may know of a CPU build: the default one is several gigabytes.
make_torch_env() { python3 -m venv "$TOOLS/torch" && "$TOOLS/torch/bin/pip" install -q "$@"; }
once torch make_torch_env torch==2.13.0 numpy
export STEPWATCH_TEST_TORCH=$TOOLS/torch/bin/python

# Real trainers on that PyTorch. The mark lies inside its environment, and so goes when that is made anew.
add_trainers() { "$TOOLS/torch/bin/pip" install -q "$@" && mkdir "$TOOLS/torch/trainers"; }
once torch/trainers add_trainers lightning==2.6.6 transformers==5.27.1 accelerate tensorboard
