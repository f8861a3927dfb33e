// Prints what two threads reach at best: f32 operations a second, and bytes a second from memory.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kThreads = 2, kRounds = 7, kChains = 12, kSteps = 20000000, kStreams = 4 };
#ifdef __AVX512F__
typedef float Vector __attribute__((vector_size(64)));
#else
typedef float Vector __attribute__((vector_size(32)));
#endif
static const size_t kVectors = ((size_t)256 << 20) / sizeof(Vector);

static void *multiplyAndAdd(void *memory) {
  Vector *data = memory, sums[kChains], factor = data[0];
  memcpy(sums, data, sizeof sums);
  for (int step = 0; step < kSteps; ++step)
    for (int chain = 0; chain < kChains; ++chain)
      sums[chain] = sums[chain] * factor + factor;
  memcpy(data, sums, sizeof sums);
  return NULL;
}

static void *readAll(void *memory) {
  Vector *data = memory, sum = {0};
  for (size_t i = 0; i < kVectors / kStreams; ++i)
    for (size_t stream = 0; stream < kStreams; ++stream)
      sum += data[stream * (kVectors / kStreams) + i];
  data[0] = sum;
  return NULL;
}

static double now(void) {
  struct timespec time;
  timespec_get(&time, TIME_UTC);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double leastSeconds(void *(*work)(void *), Vector *memory) {
  double least = 1e9;
  for (int round = 0; round < kRounds; ++round) {
    pthread_t threads[kThreads];
    double start = now();
    for (size_t i = 0; i < kThreads; ++i)
      pthread_create(&threads[i], NULL, work, memory + i * kVectors);
    for (size_t i = 0; i < kThreads; ++i)
      pthread_join(threads[i], NULL);
    double seconds = now() - start;
    least = seconds < least ? seconds : least;
  }
  return least;
}

int main(void) {
  size_t bytes = kThreads * kVectors * sizeof(Vector), lanes = sizeof(Vector) / sizeof(float);
  Vector *memory = aligned_alloc(sizeof(Vector), bytes);
  if (!memory)
    return 1;
  // Zeros would leave the pages unmapped.
  memset(memory, 0x3E, bytes);
  double flops = 2.0 * kThreads * kSteps * kChains * (double)lanes;
  flops /= leastSeconds(multiplyAndAdd, memory);
  printf("%g %g\n", flops, (double)bytes / leastSeconds(readAll, memory));
  free(memory);
  return 0;
}
