"""Makes a relay answer as a server does that knows no open shapes and no entry points."""


def describe_defaults_only(request, context, model):
    model.accepts_calls = False
    del model.entry_points[:]
    for tensor in *model.inputs, *model.outputs:
        del tensor.shape_signature[:]


def ignore_the_new_parameters(request, context, reply):
    for name in "entry_point", "elkhorn_force_shapes":
        reply.parameters.pop(name, None)


def act_as_older_server(relay):
    relay.hooks["DescribeModel"] = relay.hooks["Upload"] = describe_defaults_only
    relay.hooks["ModelInfer"] = ignore_the_new_parameters
