"""What the protocols take from `cbct2ct.image.slices`."""

from cbct2ct.image.slices import in_parallel, occupied

__all__ = ["in_parallel", "occupied"]
