"""RCCL's variables for each kind of network card, as AMD's MAD sets them for several nodes."""

from collections.abc import Mapping

VARIABLES: Mapping[str, Mapping[str, str]] = {
    "pollara": {
        "IONIC_LOCKFREE": "all",
        "NCCL_GDR_COPY_ENABLE": "1",
        "NCCL_GDR_FLUSH_DISABLE": "1",
        "NCCL_IB_ECE_ENABLE": "0",
        "NCCL_IB_FIFO_TC": "184",
        "NCCL_IB_GID_INDEX": "1",
        "NCCL_IB_PCI_RELAXED_ORDERING": "1",
        "NCCL_IB_TC": "96",
        "NCCL_IB_USE_INLINE": "1",
        "NCCL_IGNORE_CPU_AFFINITY": "1",
        "NCCL_PXN_DISABLE": "0",
        "NET_OPTIONAL_RECV_COMPLETION": "1",
        "RCCL_GDR_FLUSH_GPU_MEM_NO_RELAXED_ORDERING": "0",
        "RCCL_LL128_FORCE_ENABLE": "1",
    },
    "thor2": {
        "IBV_DRIVERS": "bnxt_re",
        "RDMAV_DRIVERS": "bnxt_re",
        "NCCL_DMABUF_ENABLE": "0",
        "NCCL_GDR_FLUSH_DISABLE": "1",
        "NCCL_IB_ADAPTIVE_ROUTING": "0",
        "NCCL_IB_GID_INDEX": "3",
        "NCCL_IB_HCA": "bnxt_re",
        "NCCL_IB_MERGE_NICS": "0",
        "NCCL_IB_QPS_PER_CONNECTION": "8",
        "NCCL_IB_ROCE_VERSION_NUM": "2",
        "NCCL_IB_SPLIT_DATA_ON_QPS": "1",
        "NCCL_IB_USE_INLINE": "0",
    },
    "mellanox": {"NCCL_IB_HCA": "mlx5"},
}
