/* The floor for any Python layer: the same driver and cuFFT calls, made in a C loop. */

typedef int (*Launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
typedef int (*Exec)(int, void*, void*, int);

int launch_axpy(Launch launch, void* function, void* stream, void* x, void* y, int n, int count) {
  float a = 2;
  void* arguments[] = {&a, &x, &y, &n};
  int status = 0;
  while (count-- && !status) status = launch(function, 1, 1, 1, n, 1, 1, 0, stream, arguments, 0);
  return status;
}

int execute_forward(Exec execute, int plan, void* source, void* target, int count) {
  int status = 0;
  while (count-- && !status) status = execute(plan, source, target, -1);
  return status;
}

int copy_and_wait(int (*copy)(void *, void *, unsigned long, void *), int (*wait)(void *), void *target, void *source,
                  unsigned long nbytes, int calls) {
    int status = 0;
    while (calls-- && !status) status = copy(target, source, nbytes, 0) || wait(0);
    return status;
}

int launch_graph(int (*launch)(void*, void*), void* executable, void* stream, int count) {
  int status = 0;
  while (count-- && !status) status = launch(executable, stream);
  return status;
}

/* Launches a kernel with arguments that the caller has packed. */
int launch_packed(Launch launch, void* function, void* stream, void** arguments, int threads, int count) {
  int status = 0;
  while (count-- && !status) status = launch(function, 1, 1, 1, threads, 1, 1, 0, stream, arguments, 0);
  return status;
}
