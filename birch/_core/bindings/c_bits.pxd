from birch.capi cimport birch_api


cdef void add_bit_functions(birch_api* api) noexcept
