/* Loops over cudrv's table. ctypes calls them without the GIL. */
#include <cudrv.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

int allocate_and_free(const cudrv_api* api, cudrv_stream stream, int count) {
  int status = 0;
  void* ptr;
  while (count-- && !status) status = api->allocate(4096, stream, &ptr) || api->deallocate(ptr, stream);
  return status;
}

/* The tensors and the options are made anew for each launch, as a host would make them. */
int launch_axpy(const cudrv_api* api, cudrv_handle kernel, cudrv_stream stream, void* x, void* y, int n, int count) {
  int status = 0;
  while (count-- && !status) {
    int64_t shape = n;
    cudrv_tensor from = cudrv_make_tensor(x, 0, CUDRV_FLOAT, 32, 1, &shape);
    cudrv_tensor to = cudrv_make_tensor(y, 0, CUDRV_FLOAT, 32, 1, &shape);
    cudrv_argument arguments[] = {cudrv_real(2), cudrv_const_array(&from), cudrv_array(&to), cudrv_int(n)};
    cudrv_options options = {.threads = {n}};
    status = api->launch(kernel, &options, arguments, 4, stream);
  }
  return status;
}

int handle_of(const cudrv_api* api, void* kernel, cudrv_handle* handle) { return api->from_python(kernel, handle); }

int keep_stream(const cudrv_api* api, cudrv_stream stream, int keep) {
  return keep ? api->keep_stream(stream) : api->drop_stream(stream);
}

struct job { const cudrv_api* api; cudrv_stream stream; int count, status; };

static void* run(void* given) {
  struct job* job = given;
  job->status = allocate_and_free(job->api, job->stream, job->count);
  return 0;
}

/* The same on a thread that Python has never seen. Starting it is part of the time. */
int allocate_and_free_on_new_thread(const cudrv_api* api, cudrv_stream stream, int count) {
  struct job job = {api, stream, count, 0};
  pthread_t thread;
  return pthread_create(&thread, 0, run, &job) || pthread_join(thread, 0) || job.status;
}

/* Time one launch, or with no kernel one allocation and free. The pause lets another thread take the GIL first. */
int time_after_pause(const cudrv_api* api, cudrv_handle kernel, cudrv_stream stream, void* x, void* y, int n,
                     double* seconds) {
  struct timespec start, end;
  usleep(1000);
  clock_gettime(CLOCK_MONOTONIC, &start);
  int status = kernel ? launch_axpy(api, kernel, stream, x, y, n, 1) : allocate_and_free(api, stream, 1);
  clock_gettime(CLOCK_MONOTONIC, &end);
  *seconds = end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9;
  return status;
}
