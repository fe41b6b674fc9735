/* A C extension that builds a CF-tree without the GIL, and hands it to Python. */
#include <birch.h>

#include <string.h>

static const birch_api *birch;

static PyObject *summarise(PyObject *module, PyObject *array) {
    Py_buffer rows;
    birch_options options;
    birch_tree *tree = NULL;
    birch_status status;
    PyObject *cftree = NULL;
    (void)module;

    if (PyObject_GetBuffer(array, &rows, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return NULL;
    if (rows.ndim != 2 || strcmp(rows.format, "d") != 0) {
        PyBuffer_Release(&rows);
        return PyErr_Format(PyExc_TypeError, "Expected a two-dimensional array of float64.");
    }

    Py_BEGIN_ALLOW_THREADS
    options = birch_default_options(rows.shape[1]);
    status = birch->tree_new(&options, &tree, NULL);
    if (status == BIRCH_OK) status = birch->insert_f64(tree, rows.buf, rows.shape[0], NULL);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&rows);

    if (status == BIRCH_OK)
        cftree = birch->tree_to_python(tree);
    else
        PyErr_SetString(PyExc_ValueError, birch->status_message(status));
    if (cftree == NULL) birch->tree_free(tree);
    return cftree;
}

static PyMethodDef methods[] = {
    {"summarise", summarise, METH_O, "Return a CFTree of the rows."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "birch_c_example", .m_methods = methods,
};

PyMODINIT_FUNC PyInit_birch_c_example(void) {
    birch = birch_import();
    return birch == NULL ? NULL : PyModule_Create(&definition);
}
