# A kernel belongs to the first category with a pattern that is found in its name, or in what else its profiler says
# that it is. Patterns are regular expressions, and ignore case. What matches none is `other`.
other:
  # Inductor names its element-wise and reduction kernels after the operations that they stand next to.
  - '^triton_(poi|red|per)_'
  - '^c10d::'  # on a CPU these only hand a collective to gloo
collectives:
  - '^(void )?(nccl|rccl|mscc?l)|^gloo:|c10d_functional::wait_tensor'
  - 'all[-_]?(reduce|gather)|reduce[-_]?scatter|all[-_]?to[-_]?all|collective[-_](permute|broadcast)'
  - '^p(sum|max|min|permute)(_scatter|_invariant)?([.]\d+)?$'  # XLA keeps JAX's names for them
  - '^(send|recv)(-done)?([.]\d+)?$|userbuffers_|nvshmem|cross_device_reduce|deep_ep::'
attention:
  - 'attention|attn|flash|fmha|sdpa|splash|\bmha\b|_mha_|^bwd_(kernel|preprocess)'
  - 'dot_do_o|convert_dq|dk_dv_reduce'  # the helpers of cuDNN's and Composable Kernel's backward pass
gemm:
  - 'gemm|gemv|matmul|mul_mat|Cijk_|nvjet|xmma|cutlass|cublas|hipblas|rocblas|tensile|\bt?gmm\b|triton_(tem_|b?mm)'
  - '^aten::(addmm|b?mm|baddbmm)$'
  - '(^|[^a-z])dot([^a-z]|$)|ynn_fusion'
  - 'convolution|conv(?!ert|ers)|winograd|igemm|miopenSp3|[wd]grad|fprop'
copies:
  - 'memcpy|memset|memory_copy|copyBuffer|fillBuffer|direct_copy|BatchedCopy|^(host|device)_to_(host|device)$'
  - '^(wrapped_)?copy(-start|-done)?([._]\d+)?$|^(in|out)feed|data formatting'
