"""What the linker made of a kernel: the PTX that it assembled, and the resources that ptxas gave it.

numba-cuda optimises at link time. So the kernel's own PTX is not quite what a card runs, and assembled alone it takes
up to twice the registers.
"""

import struct
from typing import NamedTuple

_REGISTERS, _FRAME_BYTES, _SIZED = 0x2F, 0x11, 4
"""Two attributes of a cubin's .nv.info section, and the format of those that have a value of any size."""


class Resources(NamedTuple):
    registers: int
    stack_bytes: int
    """Spilled registers, and local arrays."""
    shared_bytes: int


def linked_ptx(code):
    """For numba-cuda's library of a kernel's code. It goes into the disk cache with the library's own PTX."""
    if "linked" not in code._ptx_cache:
        code._ptx_cache["linked"] = code.get_lto_ptx().strip("\0") if code._lto else code.get_asm_str()
    return code._ptx_cache["linked"]


def _sections(elf):
    """The offset and the size of each, by name."""
    table, entry_bytes, count, names_entry = struct.unpack_from("<Q10xHHH", elf, 0x28)
    entries = [struct.unpack_from("<I20xQQ", elf, table + k * entry_bytes) for k in range(count)]
    names = elf[entries[names_entry][1] :]
    return {names[name : names.index(0, name)].decode(): (offset, size) for name, offset, size in entries}


def resources(code, capability=None):
    """On a card of this compute capability, or on the stand-in's."""
    elf = bytes(code.get_cubin(capability).code)
    sections, largest = _sections(elf), {_REGISTERS: 0, _FRAME_BYTES: 0}
    at, end = sections[".nv.info"][0], sum(sections[".nv.info"])
    while at < end:
        form, attribute, size = struct.unpack_from("<BBH", elf, at)
        if attribute in largest:
            _function, value = struct.unpack_from("<II", elf, at + 4)
            largest[attribute] = max(largest[attribute], value)
        at += 4 + size * (form == _SIZED)
    shared = sum(size for name, (_, size) in sections.items() if name.startswith(".nv.shared._"))
    return Resources(largest[_REGISTERS], largest[_FRAME_BYTES], shared)
