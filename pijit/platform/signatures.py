"""The C functions that machine code may call, but for those of `math`, which take and give doubles.

A signature has a letter for the result, and one for each parameter: `w` for a pointer or a 64-bit integer, `i` for an
`int`, `u` for an unsigned one, `d` for a double, `v` for no result. The upper half of a register that holds 32 bits is
rubbish. There is no letter for `long`, whose width depends on the system: call the function's `long long` twin. A
variadic function gets only its named arguments, since Apple's Arm passes the others on the stack.
"""

from pijit.platform import IS_LINUX, IS_MACOS, IS_WINDOWS
from pijit.platform.machine import glibc_version

CPYTHON = {
    "v()": "PyErr_Clear",
    "v(w)": """PyDict_Clear PyEval_RestoreThread PyMem_Free PyObject_GC_Track PyObject_GC_UnTrack
        PyThreadState_EnterTracing Py_DecRef _Py_Dealloc""",
    "v(ww)": "PyErr_SetObject",
    "v(www)": "PyErr_Fetch PyErr_NormalizeException PyErr_Restore",
    "i()": "PyErr_CheckSignals",
    "i(w)": "PyErr_ExceptionMatches PyList_Reverse PyObject_IsTrue PySet_Clear PyTraceBack_Here",
    "i(wi)": "PyCode_Addr2Line",
    "i(ww)": """PyContextVar_Reset PyDict_DelItem PyDict_Update PyException_SetTraceback PyList_Append PyODict_DelItem
        PySet_Add PySet_Discard PySys_Audit PyType_IsSubtype PyUnicode_Compare PyUnicode_Contains PyUnicode_Resize""",
    "i(wwi)": "PyObject_RichCompareBool",
    "i(www)": "PyContextVar_Get PyDict_SetItem PyList_Insert PyODict_SetItem PyObject_GenericSetAttr",
    "i(wwww)": "PyList_SetSlice",
    "u(ww)": "PyUnicode_ReadChar",
    "w()": "PyDict_New PyErr_NoMemory PyErr_Occurred PyEval_SaveThread PyInterpreterState_Get PyThreadState_Get",
    "w(d)": "PyFloat_FromDouble",
    "w(dd)": "PyComplex_FromDoubles",
    "w(i)": "PyUnicode_FromOrdinal",
    "w(w)": """PyDict_Copy PyDict_Items PyDict_Size PyException_GetTraceback PyFrame_GetBack PyFrozenSet_New
        PyInterpreterState_ThreadHead PyList_New PyLong_FromLongLong PyLong_FromUnsignedLongLong PyMem_Malloc
        PyObject_Hash PySequence_List PySet_New PyThreadState_GetFrame PyThreadState_GetID PyThreadState_Next
        PyTuple_New _PyLong_New""",
    "w(wu)": "PyUnicode_New",
    "w(wuwwi)": "PyUnicode_FindChar",
    "w(ww)": """PyBytes_FromStringAndSize PyContextVar_Set PyDict_GetItem PyDict_GetItemWithError PyFunction_New
        PyMem_RawRealloc PyNumber_Or PyObject_GenericGetAttr PyObject_GetItem PyType_GenericAlloc PyUnicode_Concat
        PyUnicode_Join _PyType_Lookup""",
    "w(wwi)": "PyObject_RichCompare",
    "w(www)": "PyCFunction_NewEx PyList_GetSlice PyObject_Call PySlice_New PyUnicode_Substring",
    "w(wwww)": "PyObject_Vectorcall PyObject_VectorcallMethod",
    "w(wwwww)": "PyUnicode_CopyCharacters",
}
STANDARD = {
    "v(w)": "free",
    "i(i)": "feclearexcept fetestexcept",
    "i(www)": "memcmp",
    "w(w)": "malloc",
    "w(ww)": "calloc",
    "w(wiw)": "memset",
    "w(www)": "memcpy memmove",
}
POSIX = {
    "i(u)": "usleep",
    "i(iw)": "clock_gettime",
    "i(ww)": "pthread_join",
    "i(wwww)": "pthread_create",
    "w()": "pthread_self",
}
LINUX = {
    "i(w)": "pthread_attr_destroy",
    "i(iw)": "getrusage",
    "i(iww)": "sched_getaffinity",
    "i(ww)": "pthread_getattr_np",
    "i(wwi)": "madvise",
    "i(www)": "pthread_attr_getstack",
}
MUSL = {"i()": "getpid gettid", "i(iw)": "getrlimit"}
MACOS = {"w(w)": "pthread_get_stackaddr_np pthread_get_stacksize_np"}
WINDOWS = {
    "v(u)": "Sleep",
    "v(ww)": "GetCurrentThreadStackLimits",
    "i(w)": "CloseHandle QueryPerformanceCounter QueryPerformanceFrequency",
    "i(ww)": "GetExitCodeThread",
    "u()": "GetCurrentThreadId",
    "u(wu)": "WaitForSingleObject",
    "w(wuwwuw)": "_beginthreadex",
}


def by_name(*tables: dict[str, str]) -> dict[str, str]:
    return {name: signature for table in tables for signature, names in table.items() for name in names.split()}


_OF_LINUX = [LINUX, *[MUSL] * (not glibc_version())] if IS_LINUX else []
SIGNATURES = by_name(CPYTHON, STANDARD, WINDOWS if IS_WINDOWS else POSIX, *_OF_LINUX, *[MACOS] * IS_MACOS)
