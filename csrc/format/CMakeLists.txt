target_sources(elkhorn_core PRIVATE annotations.c description.c)
target_sources(elkhorn_core PRIVATE flatbuffer.c flexbuffer.c tensor.c)
target_sources(elkhorn_core PRIVATE dwn1.c dwn1_layer.c)
target_sources(elkhorn_core PRIVATE identify.c text.c tflite.c tflite_tensor.c)
