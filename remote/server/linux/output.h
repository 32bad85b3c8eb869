/* Standard error and standard output, written so that the server never waits for their readers. */
#ifndef ELK_SERVER_LINUX_OUTPUT_H
#define ELK_SERVER_LINUX_OUTPUT_H

#include "server/support/problem.h"

/* From now on, no write to standard error waits for its reader, whichever library makes it. Lines
 * that find no room are dropped, and the reader is told how many. */
bool output_start(struct problem *problem);

/* Gives the reader a second to take what is left. Call it just before exiting. */
void output_stop(void);

/* Writes `text` to standard output in the background, and frees it. */
bool output_print(char *text, struct problem *problem);

#endif
