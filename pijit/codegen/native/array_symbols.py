"""The symbols that need NumPy. They are defined once the program has imported it."""

import ctypes

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.codegen.native.symbols import FINDERS, define_memory, define_objects
from pijit.cpython import layout
from pijit.platform import cores

_NAME = ctypes.create_string_buffer(b"inner loop")

LOOP_CALLER = define_memory("loop_caller", [ctypes.addressof(_NAME), 0, layout.METH_FASTCALL, 0, 0])
GIVE_ERRORS = define_memory("give_errors", [abi.ufunc_api_function(abi.GIVE_ERRORS)])
NEW_FROM_DESCR = define_memory("new_from_descr", [abi.api_function(abi.NEW_FROM_DESCR)])
CORE_ALLOWANCE = define_memory("core_allowance", [cores.allowance()])

define_objects(ndarray=np.ndarray, matmul=np.matmul, byte=np.dtype(np.uint8))
define_objects(error_state=abi.ERROR_STATE, raising_state=abi.RAISING_STATE)

FINDERS["numpy"] = abi.distribution
