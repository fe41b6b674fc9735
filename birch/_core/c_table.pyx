"""The capsule that birch.h imports, and the two crossings between handles and Python objects."""

from cpython.pycapsule cimport PyCapsule_New

from birch._core.base.runtime cimport status_message
from birch._core.bindings.c_arrays cimport add_array_functions
from birch._core.bindings.c_bits cimport add_bit_functions
from birch._core.bindings.c_trees cimport add_tree_functions
from birch._core.bindings.py_tree cimport TreeHandle, adopt, owner_class
from birch._core.tree.tree cimport Tree
from birch.capi cimport BIRCH_API_VERSION, birch_api, birch_tree


cdef birch_tree* tree_borrow(cftree) except NULL:
    if <void*>cftree == NULL or not isinstance(cftree, owner_class()):
        raise TypeError("Only a birch.CFTree has a tree to borrow.")
    return <birch_tree*>(<TreeHandle?>cftree._handle).tree


cdef tree_to_python(birch_tree* tree):
    if tree == NULL:
        raise ValueError("There is no tree to hand over.")
    cdef TreeHandle handle = adopt(<Tree*>tree)
    try:
        return owner_class()._around(handle)
    except BaseException:
        handle.tree = NULL
        raise


cdef birch_api api
api.version = BIRCH_API_VERSION
api.status_message = status_message
api.tree_borrow, api.tree_to_python = tree_borrow, tree_to_python
add_tree_functions(&api)
add_array_functions(&api)
add_bit_functions(&api)

API = PyCapsule_New(&api, "birch._core.c_table.API", NULL)
