#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace tapegrad {

// A vector whose first N elements need no allocation. On small tensors, allocating shapes and operand lists would
// cost more than the arithmetic.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}
  explicit SmallVector(size_t count, const T& value = T()) {
    reserve(count);
    while (size_ < count) push_back(value);
  }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  template <std::forward_iterator It>
  SmallVector(It first, It last) {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    reset();
    take(other);
    return *this;
  }
  ~SmallVector() { reset(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    if (size_ == capacity_) reserve(2 * capacity_);
    std::construct_at(data_ + size_++, std::move(value));
  }
  void pop_back() { std::destroy_at(data_ + --size_); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  [[gnu::noinline]] void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    T* grown = std::allocator<T>().allocate(capacity);
    const size_t size = size_;
    std::uninitialized_move_n(data_, size, grown);
    reset();
    data_ = grown;
    size_ = size;
    capacity_ = capacity;
  }

  void reset() noexcept {
    std::destroy_n(data_, size_);
    if (data_ != local()) std::allocator<T>().deallocate(data_, capacity_);
    data_ = local();
    size_ = 0;
    capacity_ = N;
  }

  void take(SmallVector& other) noexcept {
    if (other.data_ != other.local()) {
      data_ = std::exchange(other.data_, other.local());
      capacity_ = std::exchange(other.capacity_, N);
      size_ = std::exchange(other.size_, 0);
      return;
    }
    for (; size_ < N && size_ < other.size_; ++size_) std::construct_at(data_ + size_, std::move(other[size_]));
    other.reset();
  }

  T* data_ = reinterpret_cast<T*>(local_);
  size_t size_ = 0;
  size_t capacity_ = N;
  alignas(T) std::byte local_[N * sizeof(T)];
};

}  // namespace tapegrad
