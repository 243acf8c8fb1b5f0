# MaxText declares no dependencies; these are the ones that it needs on a CPU.
python_env maxtext 3.12 maxtext==0.2.5 jax==0.11.1 jaxlib==0.11.1 flax==0.12.9 optax==0.2.9 \
  orbax-checkpoint==0.12.13 omegaconf==2.4.0 pydantic==2.14.4 aqtp==0.9.0 qwix==0.1.10 tokamax==0.0.17 \
  pathwaysutils==0.1.14 drjax==0.2.1 grain==0.2.19 transformers==5.27.1 tensorboardx==2.6.5 \
  google-cloud-monitoring==2.32.0 ml-collections==1.1.0 jinja2 sympy pillow sentencepiece tiktoken
export STEPWATCH_TEST_MAXTEXT=$TOOLS/maxtext/bin/python
