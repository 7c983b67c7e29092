"""The random effects' part of a mixed model's input."""

from dataclasses import dataclass, replace

from regstudio.core.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """The groups and the random-effects design of one grouping factor."""

    name: str
    # Per row, the index of its group among the `level_count` training groups; -1 for any other group.
    codes: Ints
    level_count: int
    # Rows × effects per group.
    z: Floats
    effect_names: tuple[str, ...]
    # The sizes of the consecutive sets of effects that correlate with each other.
    term_widths: tuple[int, ...]


type RandomBlocks = tuple[RandomBlock, ...]


def take_block_rows(blocks: RandomBlocks, rows: Ints | Mask | slice) -> RandomBlocks:
    return tuple(replace(block, codes=block.codes[rows], z=block.z[rows]) for block in blocks)
