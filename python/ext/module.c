/* The module elkhorn._core. _core.pyi lists what it offers. */
#include "core.h"

PyTypeObject *device_type, *package_type, *request_type, *buffer_type, *binding_type, *mailbox_type,
    *model_file_type;

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out_type)
{
    *out_type = (PyTypeObject *)PyType_FromSpec(spec);
    return *out_type && PyModule_AddType(module, *out_type) == 0;
}

static bool fill(PyObject *module)
{
    static PyTypeObject *gate_type;
    PyMethodDef *functions[] = {error_functions,       signal_functions,  device_functions,
                                description_functions, package_functions, buffer_functions,
                                notice_functions,      image_functions,   sim_functions,
                                model_file_functions,  array_functions,   score_functions,
                                box_functions};
    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++)
        if (PyModule_AddFunctions(module, functions[i]) < 0) return false;
    return add_type(module, &device_spec, &device_type) &&
           add_type(module, &package_spec, &package_type) &&
           add_type(module, &request_spec, &request_type) &&
           add_type(module, &buffer_spec, &buffer_type) &&
           add_type(module, &binding_spec, &binding_type) &&
           add_type(module, &mailbox_spec, &mailbox_type) &&
           add_type(module, &model_file_spec, &model_file_type) &&
           add_type(module, &gate_spec, &gate_type) &&
           PyModule_AddStringConstant(module, "version", elk_version()) == 0 &&
           PyModule_AddIntConstant(module, "runtime_version", ELK_RUNTIME_VERSION) == 0 &&
           PyModule_AddIntConstant(module, "max_batch", ELK_MAX_BATCH) == 0 &&
           PyModule_AddIntConstant(module, "max_rank", ELK_MAX_RANK) == 0 &&
           PyModule_AddIntConstant(module, "max_tensor_bytes", ELK_MAX_TENSOR_BYTES) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    /* One for the process, like the library's manager and its log sink. */
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "elkhorn._core",
                                     .m_size = -1};
    if (import_numpy() < 0) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && !(fill(module) && add_enumerations(module) && start_notices(module)))
        Py_CLEAR(module);
    return module;
}
