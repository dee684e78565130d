"""The files and directories of a simulated disk, and what a power loss leaves of them.

Each exists twice: as processes see it, and as it would survive a power loss. Between the two lies
a list of pending changes, which a sync applies and a power loss maims.
"""

SECTOR_BYTES = 512


class _Node:
    def __init__(self):
        self.pending = []
        self.settled = 0  # How many changes have left `pending`.

    def mark(self):
        return self.settled + len(self.pending)

    def take(self, mark):
        changes = self.pending[: max(0, mark - self.settled)]
        del self.pending[: len(changes)]
        self.settled += len(changes)
        return changes


class Content(_Node):
    """A file. A change is (position, bytes) for a write and (size, None) for a truncation."""

    def __init__(self):
        super().__init__()
        self.cached = bytearray()
        self.stored = bytearray()
        self.allocated = 0  # Zeros after `cached`, which take space but no memory.
        self.linked = True

    @property
    def size(self):
        return len(self.cached) + self.allocated

    def sync(self, mark):
        for position, data in self.take(mark):
            self._store(position, data)

    def fail_sync(self, mark):
        for position, data in self.take(mark):
            if data is None:
                self._store(position, None)
            else:
                self._extend(position + len(data))

    def lose_power(self, random):
        changes = self.take(self.mark())
        fate = random.choice(("lost", "prefix", "holes", "kept")) if changes else "kept"
        if fate == "prefix":
            changes = changes[: random.randint(1, len(changes))]
            position, data = changes[-1]
            if data:
                changes[-1] = (position, data[: random.randrange(len(data))])
        for position, data in changes if fate != "lost" else ():
            if fate != "holes":
                self._store(position, data)
            elif data is not None:
                self._store_some_sectors(position, data, random)
            elif random.random() < 0.5:
                self._store(position, None)
        self.cached = self.stored.copy()

    def _store_some_sectors(self, position, data, random):
        end = position + len(data)
        if random.random() < 0.5:
            self._extend(end)
        for sector in range(position - position % SECTOR_BYTES, end, SECTOR_BYTES):
            if random.random() < 0.7:
                start = max(sector, position)
                self._store(start, data[start - position : sector + SECTOR_BYTES - position])

    def _store(self, position, data):
        self._extend(position)
        if data is None:
            del self.stored[position:]
        else:
            self.stored[position : position + len(data)] = data

    def _extend(self, size):
        if size > len(self.stored):
            self.stored += bytes(size - len(self.stored))


class Directory(_Node):
    """A change maps names to nodes, or to None for a removal, and happens whole or not at all."""

    def __init__(self):
        super().__init__()
        self.cached = {}
        self.stored = {}

    def change(self, names):
        self.pending.append(names)
        self._apply(self.cached, names)

    def sync(self, mark):
        for names in self.take(mark):
            self._apply(self.stored, names)

    def fail_sync(self, mark):
        """File systems journal their directories: the changes stay pending."""

    def lose_power(self, random):
        changes = self.take(self.mark())
        survival = random.choice((0, 0.5, 1)) if changes else 1
        undone = set()
        for names in changes:
            if undone.isdisjoint(names) and random.random() < survival:
                self._apply(self.stored, names)
            else:
                undone.update(names)
        self.cached = self.stored.copy()
        for name in sorted(self.cached):
            self.cached[name].lose_power(random)

    def walk(self, path):
        for name, node in sorted(self.cached.items()):
            if isinstance(node, Directory):
                yield from node.walk(path / name)
            else:
                yield path / name, node

    @staticmethod
    def _apply(entries, names):
        for name, node in names.items():
            if node is None:
                entries.pop(name, None)
            else:
                entries[name] = node
