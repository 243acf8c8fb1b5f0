"""The `train step N: {…}` lines of the nightly ROCm JAX Llama workflow. Only their timestamps tell its speed."""

from stepwatch.readers.dialect import NUMBER, Dialect, sample

_LOSS = rf"""(?:/total_|['"](?:total_)?)loss['"]: *(?:[\w.]+\()?(?P<loss>{NUMBER})"""
_LINE = rf"(?i:train step) +(?P<step>\d+): *\{{(?:.*?{_LOSS})?"

DIALECT = Dialect(
    name="rocm-llama",
    origin=None,
    lines=tuple(sample(needle, _LINE) for needle in ("rain step ", "rain Step ", "RAIN STEP ")),
)
