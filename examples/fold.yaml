# A model with no tokens: a structure predictor, judged by samples a second and by figures of its own.
#   stepwatch run examples/fold.yaml
name: fold

benchmarks:
  - name: fold
    owner: ml-perf
    # A stand-in that takes a second. Put your own trainer here.
    command: python3 fold.py --crop ${{ settings.crop }}
    settings: {crop: 256}
    pattern: 'step (?P<step>\d+): (?P<seconds>\S+) s, (?P<samples>\d+) chains, lDDT (?P<lddt>\S+), waited (?P<data_wait>\S+) ms'
    metrics:
      lddt: {better: higher, statistic: last, min_change: 2%}
      data_wait: {better: lower, unit: ms, min_change: 10%}
    checks:
      limits: [lddt >= 0.6]
