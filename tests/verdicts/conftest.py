from tests.verdicts.trainer import unsupervised

__all__ = ["unsupervised"]
