"""The device memory that an array covers, for finding the dependencies between operations."""

from typing import NamedTuple

from ..base import Array, has_contiguous_rows


class View(NamedTuple):
    """Equally spaced rows of contiguous bytes. Equal views hold the same elements."""

    address: int
    row_count: int
    row_bytes: int
    stride_bytes: int
    """The distance between rows, or 0 if there is only one."""

    @property
    def end_address(self) -> int:
        return self.address + (self.row_count - 1) * self.stride_bytes + self.row_bytes

    def overlaps(self, other: "View") -> bool:
        """Return whether the views may share a byte. Disjoint columns of one matrix do not."""
        if self.end_address <= other.address or other.end_address <= self.address:
            return False
        if not self.stride_bytes or self.stride_bytes != other.stride_bytes:
            return True
        offset = (other.address - self.address) % self.stride_bytes
        return offset < self.row_bytes or offset + other.row_bytes > self.stride_bytes


def get_view(array: Array) -> View:
    """Return the view of a vector, a matrix or a transposed matrix."""
    stored = array if has_contiguous_rows(array) else array.T
    if not has_contiguous_rows(stored):
        steps = zip(array.shape, array.strides, strict=True)
        last_offset = sum((length - 1) * stride for length, stride in steps)
        return View(array.data.ptr, 1, last_offset + array.itemsize, 0)
    row_count, column_count = get_matrix_shape(stored)
    stride_bytes = stored.strides[0] if row_count > 1 else 0
    return View(array.data.ptr, row_count, column_count * array.itemsize, stride_bytes)


def get_matrix_shape(array: Array) -> tuple[int, int]:
    """Return the array's shape, in which a vector is one row."""
    row_count, column_count = (1, *array.shape)[-2:]
    return row_count, column_count


def get_row_stride(array: Array) -> int:
    """Return the distance between rows in elements. It is 0 for one row, which then broadcasts."""
    return int(array.strides[0] // array.itemsize) if get_matrix_shape(array)[0] > 1 else 0


def is_array(value: object) -> bool:
    """Return whether `value` is a device array, as opposed to a number or None."""
    return bool(getattr(value, "ndim", 0))
