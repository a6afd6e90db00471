"""What Windows has in the place of the POSIX calls in the other modules. Only they import it, and only there."""

import _winapi
import ctypes
import msvcrt
import sys
import winreg

assert sys.platform == "win32"

_WORD = ctypes.c_size_t
# Instances of our own, whose prototypes the program does not share. They keep the GIL.
KERNEL, C_LIBRARY, _SECURITY = map(ctypes.PyDLL, ("kernel32", "ucrtbase", "advapi32"))
KERNEL.VirtualAlloc.restype = KERNEL.GetCurrentProcess.restype = _WORD

_COMMIT_AND_RESERVE, _RELEASE, _READ_AND_WRITE, _READ_AND_EXECUTE = 0x3000, 0x8000, 4, 0x20
_FEATURES = 64  # at most, for `IsProcessorFeaturePresent`
_NO_DIALOGS = 3

_FILE, _OWNER_AND_LIST, _OWN_TOKEN, _USER, _ALLOWS = 1, 1 | 4, -4, 1, 0
# To add, write or delete, to change the list or the owner, and the two general rights that include these.
_MAY_WRITE = 0x2 | 0x4 | 0x40 | 0x10000 | 0x40000 | 0x80000 | 0x10000000 | 0x40000000
# The system, the administrators, whoever has made or owns a file, and the service that installs Windows.
_INSTALLER = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
_TRUSTED = "S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4", _INSTALLER


def identity() -> bytes:
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
        model = winreg.QueryValueEx(key, "Identifier")[0]
    features = [number for number in range(_FEATURES) if KERNEL.IsProcessorFeaturePresent(number)]
    return ascii([model, features, sys.getwindowsversion()[:3]]).encode()


def map_pages(size: int) -> int:
    address: int = KERNEL.VirtualAlloc(None, _WORD(size), _COMMIT_AND_RESERVE, _READ_AND_WRITE)
    return address


def unmap_pages(address: int) -> None:
    KERNEL.VirtualFree(_WORD(address), _WORD(0), _RELEASE)


def make_executable(address: int, size: int) -> bool:
    pages, before = (_WORD(address), _WORD(size)), ctypes.c_uint32()
    is_allowed = KERNEL.VirtualProtect(*pages, _READ_AND_EXECUTE, ctypes.byref(before))
    return bool(is_allowed and KERNEL.FlushInstructionCache(_WORD(KERNEL.GetCurrentProcess()), *pages))


def physical_bytes() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # it starts with its own size
    KERNEL.GlobalMemoryStatusEx(status)
    return int(status[1])


def stack_end() -> int:
    low, high = _WORD(), _WORD()
    KERNEL.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
    return low.value


def lock_byte(file: int) -> None:
    try:
        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)
    except PermissionError:
        raise BlockingIOError from None


def _name_of(account: int) -> str:
    """Spell a security identifier: a revision, a count, an authority, and so many numbers."""
    revision, count, *authority = ctypes.string_at(account, 8)
    numbers = (ctypes.c_uint32 * count).from_address(account + 8)
    return "-".join(map(str, ["S", revision, int.from_bytes(authority), *numbers]))


def _own_account() -> str:
    user, size = (_WORD * 16)(), ctypes.c_uint32()
    is_known = _SECURITY.GetTokenInformation(_WORD(_OWN_TOKEN), _USER, user, ctypes.sizeof(user), ctypes.byref(size))
    return _name_of(user[0]) if is_known else ""


def is_private(folder: str) -> bool:
    owner, rules, whole, rule = _WORD(), _WORD(), _WORD(), _WORD()
    answers = ctypes.byref(owner), None, ctypes.byref(rules), None, ctypes.byref(whole)
    if error := _SECURITY.GetNamedSecurityInfoW(folder, _FILE, _OWNER_AND_LIST, *answers):
        raise OSError(0, ctypes.FormatError(error), folder, error)
    try:
        if not (owner.value and rules.value):  # as on FAT, where everybody may do anything
            return False
        writers, index = {_name_of(owner.value)}, 0
        while _SECURITY.GetAce(rules, index, ctypes.byref(rule)):
            head, rights = (ctypes.c_uint32 * 2).from_address(rule.value)
            if head & 0xFF == _ALLOWS and rights & _MAY_WRITE:
                writers.add(_name_of(rule.value + 8))
            index += 1
        return writers <= {_own_account(), *_TRUSTED}
    finally:
        KERNEL.LocalFree(whole)


def status_of(command: list[str], patience: float) -> int | None:
    """No word of the command may have a double quote in it, or end in a backslash."""
    line = " ".join(f'"{word}"' for word in command)
    child, thread, *_ = _winapi.CreateProcess(None, line, None, None, False, _winapi.CREATE_NO_WINDOW, None, None, None)
    try:
        if _winapi.WaitForSingleObject(child, int(1000 * patience)) == _winapi.WAIT_OBJECT_0:
            return ctypes.c_int32(_winapi.GetExitCodeProcess(child)).value  # that of a crash is negative
        _winapi.TerminateProcess(child, 1)
        return None
    finally:
        _winapi.CloseHandle(thread)
        _winapi.CloseHandle(child)


def crash_quietly() -> None:
    KERNEL.SetErrorMode(_NO_DIALOGS)
