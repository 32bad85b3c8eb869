/* Naming the process that holds a device. */
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/edgetpu/usb/holder.h"
#include "check.h"

static char node[PATH_MAX];
static int gate[2];

/* It keeps the node open until the gate is closed. */
static pid_t start_user(int mode, bool locks)
{
    int ready[2];
    char byte = 0;
    CHECK(pipe(ready) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(gate[1]);
        const int file = open(node, mode);
        if (locks) flock(file, LOCK_EX);
        _exit(write(ready[1], &byte, 1) != 1 || read(gate[0], &byte, 1) != 0);
    }
    CHECK_EQUAL(read(ready[0], &byte, 1), 1);
    close(ready[0]);
    close(ready[1]);
    return child;
}

static bool names(pid_t process)
{
    CHECK_EQUAL(elk_fail_naming_holder(node), ELK_DEVICE_BUSY);
    char wanted[32], message[ELK_MESSAGE_BYTES + 1];
    snprintf(wanted, sizeof wanted, "pid %d,", process);
    snprintf(message, sizeof message, "%s,", elk_last_error());
    return strstr(message, wanted) != NULL;
}

static void the_holder_is_whoever_has_the_lock_or_else_could_have_the_claim(void)
{
    char made[] = "/tmp/elkhorn-node-XXXXXX";
    const int file = mkstemp(made);
    CHECK(file >= 0 && realpath(made, node) && pipe(gate) == 0);
    CHECK(!names(getpid()));
    close(file);

    const pid_t reader = start_user(O_RDONLY, false);
    CHECK(!names(reader));
    const pid_t writer = start_user(O_RDWR, false), other_writer = start_user(O_RDWR, false);
    CHECK(names(writer) && names(other_writer) && !names(reader));
    const pid_t locker = start_user(O_RDWR, true);
    CHECK(names(locker) && !names(writer) && !names(other_writer));

    close(gate[1]);
    while (wait(NULL) > 0) {
    }
    CHECK(!names(locker));
    unlink(node);
}

int main(void)
{
    RUN(the_holder_is_whoever_has_the_lock_or_else_could_have_the_claim);
    return 0;
}
