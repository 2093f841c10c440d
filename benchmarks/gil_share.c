/* Counts the profiling timer's signals, and those that interrupt a thread while it holds the GIL. */
#include <signal.h>
#include <stdatomic.h>

int PyGILState_Check(void);

atomic_long samples, samples_with_gil;

static void count(int number) {
    (void)number;
    samples++;
    samples_with_gil += PyGILState_Check();
}

void install(void) { sigaction(SIGPROF, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESTART}, 0); }
