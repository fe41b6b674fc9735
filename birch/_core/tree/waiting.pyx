"""The rows of an unfinished block. They wait in the tree so that the cut into calls is moot."""

from libc.string cimport memcpy, memmove, memset

from birch._core.base.rows cimport row_at, weight_at
from birch._core.base.runtime cimport NO_MEMORY, OK, Status, allocate, reallocate


cdef inline Status prepare_waiting(Tree* tree, const Rows* rows) noexcept nogil:
    """Make the buffer able to hold rows of this kind, exactly."""
    cdef Waiting* waiting = &tree.waiting
    cdef Py_ssize_t d = rows.n_features, i
    cdef void* memory
    if waiting.data == NULL or (waiting.is_single and not rows.is_single):
        memory = reallocate(waiting.data, tree.plan.block_rows, rows.stride)
        if memory == NULL:
            return NO_MEMORY
        for i in range(waiting.count * d - 1, -1, -1):
            (<double*>memory)[i] = (<float*>memory)[i]
        waiting.data, waiting.is_single = <char*>memory, rows.is_single
    if waiting.weights == NULL and rows.weights != NULL:
        waiting.weights = <double*>allocate(tree.plan.block_rows, sizeof(double))
        if waiting.weights == NULL:
            return NO_MEMORY
        for i in range(waiting.count):
            waiting.weights[i] = 1
    return OK


cdef inline void append_rows(
    Tree* tree, const Rows* rows, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Waiting* waiting = &tree.waiting
    cdef Py_ssize_t d = rows.n_features, i
    if waiting.is_single == rows.is_single:
        memcpy(waiting.data + waiting.count * rows.stride, row_at(rows, start), count * rows.stride)
    else:
        for i in range(count * d):
            (<double*>waiting.data)[waiting.count * d + i] = (<const float*>row_at(rows, start))[i]
    if waiting.weights != NULL:
        for i in range(count):
            waiting.weights[waiting.count + i] = weight_at(rows, start + i)
    waiting.count += count


cdef Py_ssize_t fill_waiting(Tree* tree, const Rows* rows, Py_ssize_t n_rows) noexcept nogil:
    """Copy contiguous rows until the block is full, less those of weight 0; return how many
    were read, or −1 for want of memory."""
    cdef Py_ssize_t row = 0
    if prepare_waiting(tree, rows) != OK:
        return -1
    if rows.weights == NULL:
        row = min(n_rows, tree.plan.block_rows - tree.waiting.count)
        append_rows(tree, rows, 0, row)
        return row
    while row < n_rows and tree.waiting.count < tree.plan.block_rows:
        if rows.weights[row] > 0:
            append_rows(tree, rows, row, 1)
        row += 1
    return row


cdef void keep_waiting(
    Tree* tree, const int32_t* kept, int32_t n_kept, int32_t* flags
) noexcept nogil:
    """Drop all waiting rows but the listed ones. `flags` is scratch, one per waiting row."""
    cdef Waiting* waiting = &tree.waiting
    cdef Rows rows = waiting_rows(tree)
    cdef int32_t row, count = waiting.count
    waiting.count = 0
    if n_kept == 0:
        return
    memset(flags, 0, count * sizeof(int32_t))
    for row in range(n_kept):
        flags[kept[row]] = True
    for row in range(count):
        if flags[row]:
            memmove(waiting.data + waiting.count * rows.stride, row_at(&rows, row), rows.stride)
            if waiting.weights != NULL:
                waiting.weights[waiting.count] = waiting.weights[row]
            waiting.count += 1
