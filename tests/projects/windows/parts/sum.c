int sum(void) {
  int total = 0;
#pragma omp parallel num_threads(3) reduction(+ : total)
  total += 1;
  return total;
}
