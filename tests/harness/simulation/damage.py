"""Harm to a replica's files, of the kinds that bad disks and careless people do."""

from ottla.log.contents import CHECKPOINT
from tests.harness.simulation import files


def flip_a_bit(disk, path, position):
    disk.corrupt(path, position, mask=1 << position % 8)


def cut_a_segment_short(disk, path, position):
    disk.shorten(path, position)


def remove_a_segment(disk, path, _):
    disk.delete(path)


def remove_the_directory(disk, path, _):
    disk.delete(path.parent)


KINDS = (flip_a_bit, cut_a_segment_short, remove_a_segment, remove_the_directory)


def inflict(cluster, machine, partition, harm, place):
    """Only a bit may be flipped under a running broker: the rest would not reach its open files."""
    assert harm is flip_a_bit or not machine.running
    path, position = place
    cluster.world.say(f"** {machine}: {harm.__name__.replace('_', ' ')}: {path}, byte {position}")
    cluster.losses.on_damage(machine, partition)
    harm(machine.disk, path, position)


def choose_place(machine, partition, random):
    """A segment and a byte in it that the disk itself shows to be synced, or None."""
    if not files.belongs_to(machine.disk, partition):
        return None
    mark = files.durable_mark(machine.disk, partition)
    spans = []
    for path in files.segments(machine.disk, partition):
        size = sum(
            len(batch)
            for header, batch in files.good_batches(machine.disk, path)
            if header.end_offset <= mark.synced_offset
        )
        if size and int(path.stem) >= mark.start_offset:
            spans.append((path, random.randrange(size)))
    return random.choice(spans) if spans else None


def spoil_indexes(machine, partition, random):
    """Harm files that can be rebuilt from the segments."""
    directory = files.directory_of(partition)
    rebuildable = (".index", ".timeindex")
    if files.start_offset(machine.disk, partition) == 0:
        rebuildable += (CHECKPOINT,)  # After retention, it alone knows of the oldest producers.
    for name in sorted(machine.disk.entries(directory)):
        if name.endswith(rebuildable) and random.random() < 0.5:
            size = len(machine.disk.read(directory / name))
            harm = random.choice(KINDS[:3]) if size else remove_a_segment
            harm(machine.disk, directory / name, random.randrange(size or 1))
