/* Converting one item of a layer between a dense tensor and the chip's order and encoding. */
#ifndef ELK_EDGETPU_CONVERT_H
#define ELK_EDGETPU_CONVERT_H

#include "format/dwn1/model.h"

/* `dense` has the port's `row_bytes` and `raw` its layer's `raw_bytes`. Padding is left alone. */
void elk_tpu_encode(const elk_tpu_port *port, const uint8_t *dense, uint8_t *raw);
void elk_tpu_decode(const elk_tpu_port *port, const uint8_t *raw, uint8_t *dense);

#endif
