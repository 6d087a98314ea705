/* Preloaded into a release's second build, to which it shows a later date and another time of day. A build that
 * records the clock, even only the year, then gives other bytes.
 *
 * The kernel keeps the real time, so deadlines that were reckoned from this one are moved back. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* 400 days, 7 hours, 11 minutes and 13 seconds. */
static const time_t kShift = ((400 * 24 + 7) * 60 + 11) * 60 + 13;

int clock_gettime(clockid_t clock, struct timespec* now) {
  int status = (int)syscall(SYS_clock_gettime, clock, now);
  if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) now->tv_sec += kShift;
  return status;
}

time_t time(time_t* copy) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (copy) *copy = now.tv_sec;
  return now.tv_sec;
}

int gettimeofday(struct timeval* restrict value, struct timezone* restrict zone) {
  int status = (int)syscall(SYS_gettimeofday, value, zone);
  if (status == 0) value->tv_sec += kShift;
  return status;
}

/* A deadline on a monotonic clock is small, and stays as it is. */
static struct timespec real_deadline(const struct timespec* deadline) {
  struct timespec moved = *deadline;
  if (moved.tv_sec > time(NULL) - kShift / 2) moved.tv_sec -= kShift;
  return moved;
}

int sem_timedwait(sem_t* restrict semaphore, const struct timespec* restrict deadline) {
  __typeof__(sem_timedwait)* real = dlsym(RTLD_NEXT, "sem_timedwait");
  struct timespec moved = real_deadline(deadline);
  return real(semaphore, &moved);
}

int pthread_cond_timedwait(pthread_cond_t* restrict condition, pthread_mutex_t* restrict mutex,
                           const struct timespec* restrict deadline) {
  /* x86-64 has two versions, and dlsym would give the obsolete one. */
  __typeof__(pthread_cond_timedwait)* real = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
  if (!real) real = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
  struct timespec moved = real_deadline(deadline);
  return real(condition, mutex, &moved);
}
