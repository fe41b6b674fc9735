from birch.capi cimport birch_api


cdef void add_tree_functions(birch_api* api) noexcept
