/* Naming the process that holds a device. */
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/edgetpu/usb/holder.h"
#include "check.h"

static void the_holder_is_another_process_that_has_the_node_open(void)
{
    char made[] = "/tmp/elkhorn-node-XXXXXX", node[PATH_MAX];
    int gate[2];
    const int file = mkstemp(made);
    CHECK(file >= 0 && realpath(made, node) && pipe(gate) == 0);
    CHECK_EQUAL(elk_find_holder(node), 0);

    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(gate[1]);
        _exit((int)read(gate[0], made, 1));
    }
    const long holder = elk_find_holder(node);
    close(gate[1]);
    CHECK_EQUAL(waitpid(child, NULL, 0), child);
    CHECK_EQUAL(holder, child);
    CHECK_EQUAL(elk_find_holder(node), 0);
    unlink(node);
}

int main(void)
{
    RUN(the_holder_is_another_process_that_has_the_node_open);
    return 0;
}
