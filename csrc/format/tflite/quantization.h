/* Reading a tensor's scales and zero points. Each `table` is the schema's Quantization. */
#ifndef ELK_FORMAT_TFLITE_QUANTIZATION_H
#define ELK_FORMAT_TFLITE_QUANTIZATION_H

#include "format/tflite/parser.h"

/* Those by tensor or by channel, for a tensor that has its type and shape. */
elk_status elk_parse_quantization(elk_parser *parser, elk_table table, elk_tensor *tensor);

/* Those by block, which are the data of other `tensors` of the subgraph. Where they make no sense,
 * the tensor becomes `unsupported`. */
elk_status elk_parse_blocks(elk_parser *parser, elk_table table, const elk_tensor *tensors,
                            size_t count, elk_tensor *tensor);

#endif
