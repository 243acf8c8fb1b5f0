"""What any trainer's log may tell, and the words that trainers share."""

from stepwatch.readers.dialect import clue

_PRECISIONS = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "half": "fp16"}

LINES = (
    clue("fact", "accelerator_type: ", r"accelerator_type: (?P<accelerator>(?:v\d|tpu)[\w-]+)"),
    clue("fact", " (UUID: GPU-", r"GPU \d+: (?P<accelerator>.+?) \(UUID"),
    clue("fact", "Backend: TFRT", r"Backend: TFRT (?P<accelerator>TPU ?\w+(?: lite)?)"),
)


def precision_name(text: str) -> str:
    """One spelling for each precision: `bfloat16` and `bf16-mixed` are `bf16`."""
    name = text.lower().removeprefix("torch.").removesuffix("-mixed").removesuffix("-true")
    return _PRECISIONS.get(name, name)
