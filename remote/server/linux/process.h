/* Settings of the whole process: signals, the allocator and gRPC's log. */
#ifndef ELK_SERVER_LINUX_PROCESS_H
#define ELK_SERVER_LINUX_PROCESS_H

/* Call it before any thread starts. From then on SIGTERM and SIGINT are only counted. */
void process_set_up(void);

int process_count_stop_signals(void);

#endif
