"""Hugging Face's Trainer, and the trainers built on it: TRL, Axolotl, LLaMA-Factory and ms-swift."""
