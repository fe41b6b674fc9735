from birch.capi cimport birch_api


cdef void add_array_functions(birch_api* api) noexcept
