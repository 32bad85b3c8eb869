"""The values of $ELKHORN_KERNELS. One that the processor lacks acts as the best that it has."""

import platform

_VECTOR_LEVELS = {"x86_64": ["avx2", "avx512", "avx512vnni"], "aarch64": ["neon", "neondot"]}

KERNEL_LEVELS = ["c", *_VECTOR_LEVELS.get(platform.machine(), [])]
