"""One BLAS thread while our kernels run.

Chunks already occupy every core, and threaded BLAS rounds differently with the thread count.
"""

from functools import cache

from threadpoolctl import ThreadpoolController

from rasterpca.core.shared import SharedSetting

_controller = cache(ThreadpoolController)
one_blas_thread = SharedSetting(lambda: _controller().limit(limits=1, user_api="blas"))
