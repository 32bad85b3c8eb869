/* The functions of elkhorn/sim.h. Each takes a _core.Device first. */
#include "core.h"

static PyObject *sim_settings(PyObject *Py_UNUSED(module), PyObject *args)
{
    device_object *handle;
    if (!PyArg_ParseTuple(args, "O!", device_type, &handle)) return NULL;
    elk_sim_settings settings = {.size = sizeof settings};
    elk_status status;
    WITHOUT_GIL(status = elk_sim_get_settings(handle->device, &settings));
    if (status != ELK_OK) return raise_status(status);
    return Py_BuildValue(
        "{sL sL sd sN sd}", "compute", (long long)settings.compute_ns, "turnaround",
        (long long)settings.turnaround_ns, "bandwidth", settings.bandwidth, "pattern_outputs",
        PyBool_FromLong(settings.pattern_outputs), "temperature", settings.celsius);
}

static PyObject *sim_configure(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    static char *names[] = {
        "", "compute", "turnaround", "bandwidth", "pattern_outputs", "temperature", NULL};
    device_object *handle;
    elk_sim_settings settings = {.size = sizeof settings};
    long long compute, turnaround;
    int pattern_outputs;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!LLdpd", names, device_type, &handle,
                                     &compute, &turnaround, &settings.bandwidth, &pattern_outputs,
                                     &settings.celsius))
        return NULL;
    settings.compute_ns = compute;
    settings.turnaround_ns = turnaround;
    settings.pattern_outputs = pattern_outputs;
    elk_status status;
    WITHOUT_GIL(status = elk_sim_set_settings(handle->device, &settings));
    return none_or_raise(status);
}

static PyObject *sim_inject(PyObject *Py_UNUSED(module), PyObject *args)
{
    device_object *handle;
    unsigned kind, after, output, offset;
    if (!PyArg_ParseTuple(args, "O!IIII", device_type, &handle, &kind, &after, &output, &offset))
        return NULL;
    const elk_sim_fault fault = {sizeof fault, (elk_sim_fault_kind)kind, after, output, offset};
    elk_status status;
    WITHOUT_GIL(status = elk_sim_inject(handle->device, &fault));
    return none_or_raise(status);
}

static PyObject *sim_replug(PyObject *Py_UNUSED(module), PyObject *args)
{
    device_object *handle;
    if (!PyArg_ParseTuple(args, "O!", device_type, &handle)) return NULL;
    elk_status status;
    WITHOUT_GIL(status = elk_sim_replug(handle->device));
    return none_or_raise(status);
}

PyMethodDef sim_functions[] = {
    {"sim_settings", sim_settings, METH_VARARGS, NULL},
    {"sim_configure", AS_METHOD(sim_configure), METH_VARARGS | METH_KEYWORDS, NULL},
    {"sim_inject", sim_inject, METH_VARARGS, NULL},
    {"sim_replug", sim_replug, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
