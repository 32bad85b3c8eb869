/* Telling a .tflite file from what people pass by mistake. */
#ifndef ELK_FORMAT_IDENTIFY_H
#define ELK_FORMAT_IDENTIFY_H

#include "format/flat/reader.h"

/* Fails unless `file` begins as a .tflite file does, saying what it is instead and what to do. */
elk_status elk_expect_tflite(elk_bytes file);

#endif
