"""Shows vstd's virtual threads in gdb, in a live process or a core file.

    (gdb) source debug/vstd_gdb.py
    (gdb) help vstd

It needs no debug information: the program says where things are (src/rt/inspect/signpost.rs). It
never writes to the program, and calls nothing in it.
"""

import bisect
import json
import os
import re
import struct

import gdb
import gdb.unwinder

VERSION = 1
WORD = 8


def read(address, length):
    return bytes(gdb.selected_inferior().read_memory(address, length))


def word(address):
    return int.from_bytes(read(address, WORD), "little")


def words(address, count):
    return struct.unpack(f"<{count}Q", read(address, count * WORD)) if count else ()


def plain(text):
    """The text with escapes in place of whatever a terminal would act on."""
    return "".join(it if it.isprintable() else f"\\u{{{ord(it):x}}}" for it in text)


def register(frame, name):
    try:
        return int(frame.read_register(name)) % (1 << 64)
    except (ValueError, gdb.error):
        return None


class Runtime:
    """One copy of vstd in the program."""

    def __init__(self, signpost):
        lines = (line.split(" ", 1) for line in signpost.splitlines())
        self.facts = {name: json.loads(numbers) for name, numbers in lines}
        if self.facts["version"] != [VERSION]:
            raise gdb.GdbError("This program has another version of vstd. Use that version's script.")

    @staticmethod
    def all():
        if not gdb.selected_inferior().threads():
            raise gdb.GdbError("There is no process or core file.")
        files = gdb.execute("info files", to_string=True)
        sections = re.findall(r"(0x\w+) - (0x\w+) is \.vstd_signpost\b", files)
        if not sections:
            raise gdb.GdbError("This program has no virtual threads of vstd's.")
        places = {at for start, end in sections for at in range(int(start, 16), int(end, 16), 2 * WORD)}
        texts = [words(place, 2) for place in sorted(places)]
        return [Runtime(read(*text).decode()) for text in texts if all(text)]

    def text(self, address):
        start, length = (word(address + field) for field in self.facts["text"])
        if start:
            return read(start, length).decode(errors="replace") if length else ""
        return None

    def slots(self):
        """The address of each stack's header."""
        return [slot for slot in words(*map(word, self.facts["slots"])) if slot]

    def queued(self):
        """The records in the queues. That is the only place for a thread that has not started."""
        top, link = self.facts["injector"]
        records, record = set(), word(top)
        while record and record not in records:
            records.add(record)
            record = word(record + link)

        first, stride, count = self.facts["processors"]
        own_index, next_up, ring = self.facts["processor"]
        for index in range(count):
            try:
                processor = word(first + index * stride)
                # The cell of a processor that was never made can hold anything.
                if word(processor + own_index) != index:
                    continue
                start, capacity, head, length = (word(processor + ring + it) for it in self.facts["ring"])
                if head <= capacity and length <= capacity:
                    records.update(word(start + (head + it) % capacity * WORD) for it in range(length))
                    records.add(word(processor + next_up))
            except (gdb.MemoryError, OverflowError):
                pass
        return records - {0}

    def threads(self, os_threads):
        """Also returns how many stacks or records could not be read."""
        found, unreadable = {}, 0
        argument = self.facts["header"][0]
        for slot, record in [(it, None) for it in self.slots()] + [(None, it) for it in self.queued()]:
            try:
                record = record or word(slot + argument)
                if record and record not in found:
                    found[record] = Thread(self, record, slot, os_threads)
            except gdb.MemoryError:
                unreadable += 1
        return [thread for thread in found.values() if not thread.has_ended], unreadable


class Thread:
    def __init__(self, runtime, record, slot, os_threads):
        facts = runtime.facts
        number, is_ending = facts["task"]
        name, spawned_at = facts["record"]
        self.id, self.name = word(record + number), runtime.text(record + name)
        self.site = self.os_thread = self.registers = None
        if location := word(record + spawned_at):
            file, line = facts["location"]
            line = int.from_bytes(read(location + line, 4), "little")
            self.site = f"{runtime.text(location + file)}:{line}"
        self.state = "not started"
        if slot:
            self.examine(facts, record, slot, os_threads)
        self.has_ended = read(record + is_ending, 1) != b"\0" and not self.os_thread

    def examine(self, facts, record, slot, os_threads):
        _, start, other_stack, block, later_name = facts["header"]
        later_name = read(slot + later_name, 16)
        if self.name is None and later_name[-1]:
            self.name = later_name[:-1].rstrip(b"\0").decode(errors="replace")

        stack, top = range(word(slot + start), slot), word(slot + other_stack)
        # A carrier may keep the thread pointer of the thread that it ran last.
        block = None if top in stack else word(slot + block)
        mounted = (it for it, sp, pointer in os_threads if sp in stack or (block and pointer == block))
        self.os_thread = next(mounted, None)
        parker, parked = facts["parker"]
        if self.os_thread:
            self.state = f"on thread {self.os_thread.num}"
        else:
            self.state = "parked" if read(record + parker, 1)[0] & parked else "runnable"
            size, instruction, frame = facts["saved"]
            self.registers = (word(top + instruction), top + size, word(top + frame))

    def __str__(self):
        name = "" if self.name is None else ' "' + re.sub(r'(["\\])', r"\\\1", self.name) + '"'
        site = f", spawned at {self.site}" if self.site else ""
        return plain(f"#{self.id}{name} {self.state}{site}")


class Selection:
    """Puts back the user's choice of thread and frame."""

    def __enter__(self):
        self.thread, self.level = gdb.selected_thread(), gdb.selected_frame().level()

    def __exit__(self, *_):
        self.thread.switch()
        gdb.execute(f"select-frame level {self.level}", to_string=True)


def virtual_threads():
    runtimes, os_threads, threads = Runtime.all(), [], []
    with Selection():
        for thread in gdb.selected_inferior().threads():
            # glibc's list of threads can have entries that the kernel knows nothing of.
            try:
                thread.switch()
                frame = gdb.newest_frame()
            except gdb.error:
                continue
            pointer = register(frame, "fs_base") or register(frame, "tpidr")
            os_threads.append((thread, register(frame, "sp") or 0, pointer))
    for runtime in runtimes:
        found, unreadable = runtime.threads(os_threads)
        threads += found
        if unreadable:
            gdb.write(f"{unreadable} threads cannot be read. {CORE_ADVICE}\n", gdb.STDERR)
        elif any(word(slot + runtime.facts["header"][1]) == 0 for slot in runtime.slots()):
            raise gdb.GdbError(f"This core file lacks the stacks of virtual threads. {CORE_ADVICE}")
    return sorted(threads, key=lambda thread: thread.id)


CORE_ADVICE = "gdb's own gcore leaves them out: use `vstd gcore`."


class FrameId:
    def __init__(self, sp, pc):
        self.sp, self.pc = sp, pc


class Graft(gdb.unwinder.Unwinder):
    """Passes a suspended stack off as the caller of the newest frame, since a core's registers cannot be set."""

    def __init__(self):
        super().__init__("vstd")
        self.newest = self.registers = None

    def __call__(self, frame):
        if self.newest is None or self.newest != (register(frame, "pc"), register(frame, "sp")):
            return None
        is_x86 = "x86" in frame.architecture().name()
        names = ("rip", "rsp", "rbp") if is_x86 else ("pc", "sp", "x29")
        value = lambda name, number: gdb.Value(number).cast(frame.read_register(name).type)
        # Lower than any stack, or gdb would call the caller's frame corrupt.
        info = frame.create_unwind_info(FrameId(value("sp", WORD), frame.read_register("pc")))
        for name, number in zip(names, self.registers):
            info.add_saved_register(name, value(name, number))
        return info

    def backtrace(self, registers, options):
        frame, hidden = gdb.newest_frame(), 1
        self.newest, self.registers = (register(frame, "pc"), register(frame, "sp")), registers
        gdb.invalidate_cached_frames()
        try:
            frame = gdb.newest_frame()
            while frame.type() == gdb.INLINE_FRAME:
                frame, hidden = frame.older(), hidden + 1
            text = gdb.execute(f"backtrace {options}", to_string=True)
        finally:
            self.newest = None
            gdb.invalidate_cached_frames()
        frames = re.split(r"^#\d+ +", text, flags=re.MULTILINE)[1 + hidden :]
        return "".join(f"#{number:<2} {frame}" for number, frame in enumerate(frames))


GRAFT = Graft()
gdb.unwinder.register_unwinder(None, GRAFT, replace=True)


class Vstd(gdb.Command):
    """Look at vstd's virtual threads."""

    def __init__(self):
        super().__init__("vstd", gdb.COMMAND_STACK, prefix=True)


class Threads(gdb.Command):
    """List every virtual thread, with its state and spawn site.
    Usage: vstd threads"""

    def __init__(self):
        super().__init__("vstd threads", gdb.COMMAND_STACK)

    def invoke(self, argument, from_tty):
        threads = virtual_threads()
        for thread in threads:
            gdb.write(f"{thread}\n")
        gdb.write(f"{len(threads)} virtual thread{'' if len(threads) == 1 else 's'}\n")


class Backtrace(gdb.Command):
    """Print the backtrace of the virtual threads with this id or name, or of all.
    Usage: vstd bt [-full] [ID | NAME]
    With -full, it also prints local variables."""

    def __init__(self):
        super().__init__("vstd bt", gdb.COMMAND_STACK)

    def invoke(self, argument, from_tty):
        options, wanted = re.fullmatch(r"\s*(-full\b)?\s*(.*?)\s*", argument).groups("")
        threads = [it for it in virtual_threads() if wanted in ("", str(it.id), it.name)]
        if wanted and not threads:
            raise gdb.GdbError(f"No virtual thread has the id or name {plain(wanted)}. See `vstd threads`.")
        with Selection():
            for thread in threads:
                gdb.write(f"\nVirtual thread {thread}\n")
                if thread.os_thread:
                    thread.os_thread.switch()
                    gdb.execute(f"backtrace {options}")
                elif thread.registers:
                    gdb.write(GRAFT.backtrace(thread.registers, options))


def segments(core):
    """The addresses of each part of memory in an ELF core file, and where the file has it."""
    header = core.read(64)
    table, sections = struct.unpack_from("<QQ", header, 32)
    size, count = struct.unpack_from("<HH", header, 54)
    if count == 0xFFFF:
        (count,) = struct.unpack("<I", os.pread(core.fileno(), 4, sections + 44))
    for index in range(count):
        entry = os.pread(core.fileno(), 40, table + index * size)
        kind, _, offset, start, _, length = struct.unpack("<IIQQQQ", entry)
        if kind == 1:
            yield range(start, start + length), offset


def pages_in_use(pagemap, addresses, page):
    """Those that are in memory or in swap. The latter include guard markers."""
    step = page << 16
    for start in range(addresses.start, addresses.stop, step):
        count = min(step, addresses.stop - start) // page
        flags = os.pread(pagemap.fileno(), count * WORD, start // page * WORD)[WORD - 1 :: WORD]
        yield from (start + it.start() * page for it in re.finditer(rb"[\x40-\xff]", flags))


class Gcore(gdb.Command):
    """Save a core file that has the stacks of virtual threads.
    Usage: vstd gcore [FILE]
    gdb's own gcore gives up on a mapping at its first guard marker. This fills in the rest."""

    def __init__(self):
        super().__init__("vstd gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument, from_tty):
        inferior, page = gdb.selected_inferior(), os.sysconf("SC_PAGESIZE")
        slots = [slot for runtime in Runtime.all() for slot in runtime.slots()]
        if inferior.connection.type != "native":
            raise gdb.GdbError("This needs a live process on this machine.")
        file = os.path.expanduser(argument.strip()) or f"core.{inferior.pid}"
        gdb.execute(f"generate-core-file {file}", to_string=True)
        slots.sort()
        with open(file, "r+b") as core, open(f"/proc/{inferior.pid}/pagemap", "rb") as pagemap:
            for addresses, offset in segments(core):
                if bisect.bisect(slots, addresses.start) == bisect.bisect(slots, addresses.stop):
                    continue
                for address in pages_in_use(pagemap, addresses, page):
                    try:
                        os.pwrite(core.fileno(), read(address, page), offset + address - addresses.start)
                    except gdb.MemoryError:
                        pass
        gdb.write(f"Saved {file}, with the stacks of virtual threads.\n")


for command in (Vstd, Threads, Backtrace, Gcore):
    command()
