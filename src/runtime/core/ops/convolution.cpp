// Convolution of images (batch, height, width, channels) with filters (height, width, channels of a group, results).
// It is linear in each of images, filters and the results' cotangent, so three ops hold its derivatives of any order.
#include <cstring>

#include "core/host.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/windows.h"
#include "core/simd/kernels.h"
#include "core/strided.h"

namespace tapegrad {
namespace {

// Which of the three is computed from the other two.
enum class Unknown { results, images, filters };

struct Convolution : Windows {
  Convolution(const Arg& images, const Arg& filters, const Attrs& attrs)
      : Convolution(images, four_dims(filters, "the filters"), attrs) {}

  Convolution(const Arg& images, const Dims& filters, const Attrs& attrs)
      : Windows(images, filters, pair_attr(attrs, "dilation"), attrs),
        groups(attrs.get<int64_t>("groups")),
        depth(filters[2]),
        features(filters[3]) {
    if (groups < 1) fail(Fault::value, "groups must be 1 or more, not ", groups);
    if (features != kUnknown && features % groups != 0) {
      fail(Fault::value, features, " filters do not divide into ", groups, " groups");
    }
    if (channels != kUnknown && (channels % groups != 0 || !compatible(channels / groups, depth))) {
      fail(Fault::value, "the images have ", channels, " channels, which is not ", groups, " times the filters' ",
           depth == kUnknown ? text("number") : text(depth));
    }
  }

  int64_t pixels() const { return batch * rows.count * columns.count; }
  int64_t patch() const { return rows.window * columns.window * depth; }

  int64_t groups, depth, features;
};

// Each window's elements, laid in a row, make a matrix that the filters multiply. It is built a block of rows at a
// time, so that it stays in the cache, and from a padded copy of one image, so that no window needs checks.
template <class T>
class Convolver {
 public:
  Convolver(const Convolution& c, Unknown unknown, T* images, T* filters, T* results)
      : c_(c), unknown_(unknown), images_(images), filters_(filters), results_(results) {
    const bool depthwise = c.groups > 1 && c.depth == 1 && c.features == c.groups;
    depth_ = depthwise ? c.channels : c.depth;
    check_limits({{c.rows.padded(), c.columns.padded(), depth_}});
    padded_size_ = c.rows.padded() * c.columns.padded() * depth_;
    padded_ = take(padded_size_);
    std::fill_n(padded_, padded_size_ + kChunk, 0);
    if (depthwise) {
      run_depthwise();
      return;
    }
    breadth_ = c.features / c.groups;
    block_ = std::min(c.pixels(), std::max<int64_t>(kBlockBytes / sizeof(T) / c.patch() / 48, 4) * 48);
    patches_ = take(block_ * c.patch());
    if (c.groups > 1) group_results_ = take(block_ * breadth_);
    if (c.groups > 1) group_filters_ = take(c.patch() * breadth_);
    if (unknown == Unknown::filters) term_ = take(c.patch() * breadth_);
    for (int64_t group = 0; group < c.groups; ++group) run_group(group);
  }

 private:
  // Short runs are copied in whole chunks, which may pass their end.
  static constexpr int64_t kChunk = 32 / sizeof(T), kBlockBytes = 256 << 10;

  T* take(int64_t count) {
    scratch_.push_back(Tensor::scratch((count + kChunk) * sizeof(T)));
    return static_cast<T*>(scratch_.back().data());
  }

  static void copy_rows(int64_t rows, int64_t width, const T* from, int64_t from_row, T* to, int64_t to_row) {
    constexpr int64_t item = sizeof(T);
    copy_strided({{rows, width}}, item, from, {from_row * item, item}, to, {to_row * item, item});
  }

  // Between one image and the inside of the padded one.
  void transfer(int64_t image, int64_t group) {
    constexpr int64_t item = sizeof(T);
    const Shape shape{{c_.rows.length, c_.columns.length, depth_}};
    T* const plain = images_ + image * shape.size(0, 2) * c_.channels + group * depth_;
    T* const inside = padded_ + (c_.rows.before * c_.columns.padded() + c_.columns.before) * depth_;
    const Dims plain_strides{c_.columns.length * c_.channels * item, c_.channels * item, item};
    const Dims inside_strides{c_.columns.padded() * depth_ * item, depth_ * item, item};
    if (unknown_ != Unknown::images) return copy_strided(shape, item, plain, plain_strides, inside, inside_strides);
    copy_strided(shape, item, inside, inside_strides, plain, plain_strides);
    std::fill_n(padded_, padded_size_, 0);
  }

  // Calls `visit` for each stretch of these pixels along a row: its first window's corner, its place and its length.
  void for_each_stretch(int64_t group, int64_t first, int64_t count, auto&& visit) {
    const int64_t width = c_.columns.count, area = c_.rows.count * width;
    for (int64_t done = 0, length; done < count; done += length) {
      const int64_t image = (first + done) / area, pixel = (first + done) % area, i = pixel / width, j = pixel % width;
      length = std::min(count - done, width - j);
      if (pixel == 0 && unknown_ != Unknown::images) transfer(image, group);
      visit(padded_ + (i * c_.rows.stride * c_.columns.padded() + j * c_.columns.stride) * depth_, done, length);
      if (pixel + length == area && unknown_ == Unknown::images) transfer(image, group);
    }
  }

  // Calls `visit` for each run of elements that the padded image and the patches have in common.
  void for_each_run(int64_t group, int64_t first, int64_t count, auto visit) {
    const bool joined = c_.columns.dilation == 1;
    const int64_t run = joined ? c_.columns.window * depth_ : depth_, runs = joined ? 1 : c_.columns.window;
    const int64_t down = c_.rows.dilation * c_.columns.padded() * depth_, across = c_.columns.dilation * depth_;
    const int64_t step = c_.columns.stride * depth_, height = c_.rows.window, patch = c_.patch();
    for_each_stretch(group, first, count, [=, this](T* corner, int64_t place, int64_t length) {
      for (T* row = patches_ + place * patch; length-- > 0; corner += step) {
        for (int64_t i = 0; i < height; ++i) {
          for (int64_t j = 0; j < runs; ++j, row += run) visit(corner + i * down + j * across, row, run);
        }
      }
    });
  }

  void run_group(int64_t group) {
    const int64_t patch = c_.patch(), features = c_.features, column = group * breadth_;
    T* const filters = group_filters_ ? group_filters_ : filters_;
    if (group_filters_) copy_rows(patch, breadth_, filters_ + column, features, filters, breadth_);
    std::vector<Wide<T>> totals(unknown_ == Unknown::filters ? patch * breadth_ : 0);
    for (int64_t first = 0; first < c_.pixels(); first += block_) {
      const int64_t count = std::min(block_, c_.pixels() - first);
      T *const home = results_ + first * features + column, *const results = group_results_ ? group_results_ : home;
      if (results != home && unknown_ != Unknown::results)
        copy_rows(count, breadth_, home, features, results, breadth_);
      if (unknown_ == Unknown::images) {
        multiply_matrices({count, breadth_, patch, false, true}, results, filters, patches_);
        for_each_run(group, first, count, [](T* __restrict image, const T* __restrict row, int64_t run) {
          for (int64_t i = 0; i < run; ++i) image[i] += row[i];
        });
        continue;
      }
      for_each_run(group, first, count, [](const T* image, T* row, int64_t run) {
        for (int64_t i = 0; i < run; i += kChunk) std::memcpy(row + i, image + i, kChunk * sizeof(T));
      });
      if (unknown_ == Unknown::results) {
        multiply_matrices({count, patch, breadth_, false, false}, patches_, filters, results);
        if (results != home) copy_rows(count, breadth_, results, breadth_, home, features);
      } else {
        multiply_matrices({patch, count, breadth_, true, false}, patches_, results, term_);
        for (int64_t i = 0; i < patch * breadth_; ++i) filters[i] = totals[i] += term_[i];
      }
    }
    if (group_filters_ && unknown_ == Unknown::filters) {
      copy_rows(patch, breadth_, filters, breadth_, filters_ + column, features);
    }
  }

  // With one channel to a group, the products are too thin for matrices, and go along the channels instead.
  void run_depthwise() {
    const int64_t depth = depth_, taps = c_.patch();
    T* const term = take(taps * depth);
    std::vector<Wide<T>> totals(unknown_ == Unknown::filters ? taps * depth : 0);
    for_each_stretch(0, 0, c_.pixels(), [&](T* corner, int64_t place, int64_t length) {
      T* const row = results_ + place * depth;
      if (unknown_ == Unknown::results) std::fill_n(row, length * depth, 0);
      if (unknown_ == Unknown::filters) std::fill_n(term, taps * depth, 0);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t i = tap / c_.columns.window * c_.rows.dilation, j = tap % c_.columns.window * c_.columns.dilation;
        T *image = corner + (i * c_.columns.padded() + j) * depth, *const filter = filters_ + tap * depth;
        for (T* result = row; result != row + length * depth; result += depth, image += c_.columns.stride * depth) {
          unknown_ == Unknown::results  ? add_products(result, image, filter, depth)
          : unknown_ == Unknown::images ? add_products(image, result, filter, depth)
                                        : add_products(term + tap * depth, image, result, depth);
        }
      }
      for (int64_t i = 0; unknown_ == Unknown::filters && i < taps * depth; ++i) filters_[i] = totals[i] += term[i];
    });
  }

  static void add_products(T* __restrict sums, const T* __restrict x, const T* __restrict y, int64_t count) {
    for (int64_t i = 0; i < count; ++i) sums[i] += x[i] * y[i];
  }

  const Convolution& c_;
  const Unknown unknown_;
  T *const images_, *const filters_, *const results_;
  int64_t depth_ = 0, breadth_ = 0, block_ = 0, padded_size_ = 0;
  std::vector<Tensor> scratch_;
  T *padded_{}, *patches_{}, *group_results_{}, *group_filters_{}, *term_{};
};

// Where each operand is among an op's inputs. The unknown one, if it is there, is last and lends only its shape.
struct Operands {
  size_t images, filters, results;
};
constexpr Operands kOperands[] = {{0, 1, 2}, {2, 1, 0}, {1, 2, 0}};

template <Unknown unknown>
Convolution convolution_of(Args in, const Attrs& attrs) {
  constexpr Operands at = kOperands[static_cast<int>(unknown)];
  return {in[at.images], in[at.filters], attrs};
}

template <Unknown unknown>
Tensors convolution_gradient(const Backward& b) {
  constexpr Operands at = kOperands[static_cast<int>(unknown)];
  const Tensor operands[] = {b.inputs[0], b.inputs[1], b.grad()};
  const Tensor &images = operands[at.images], &filters = operands[at.filters], &results = operands[at.results];
  Tensors parts(2);
  for (size_t i = 0; i < 2; ++i) {
    if (!b.needs[i]) continue;
    parts[i] = i == at.images    ? op<"conv2d_images_like">({results, filters, images}, b.attrs)
               : i == at.filters ? op<"conv2d_filters_like">({results, images, filters}, b.attrs)
                                 : op<"conv2d">({images, filters}, b.attrs);
  }
  return parts;
}

template <Unknown unknown>
Op convolution_op(const char* name, std::vector<std::string> inputs) {
  return {
      .name = name,
      .inputs = std::move(inputs),
      .first_shape_only = 2,
      .attrs = {{"stride", AttrType::integers, Dims{1}},
                {"padding", AttrType::optional_integers, Dims{0}},
                {"dilation", AttrType::integers, Dims{1}},
                {"groups", AttrType::integer, int64_t{1}}},
      .promotion = Promotion::floating,
      .shape =
          [](Args in, const Attrs& attrs) {
            require_float(in[0]);
            const Convolution c = convolution_of<unknown>(in, attrs);
            if (unknown == Unknown::results) return one_spec(in[0].dtype(), c.result(c.features));
            require_shape(in[0], c.result(c.features), "the cotangent");
            return one_spec(in[0].dtype(), in[2].shape());
          },
      .kernel =
          [](Args in, Args out, const Attrs& attrs) {
            const bool empty = in[0].size() == 0 || in[1].size() == 0;
            if (empty || unknown == Unknown::filters) std::memset(out[0].data, 0, out[0].spec->bytes());
            if (empty) return;
            visit_float(out[0].dtype(), [&]<class T>(T) {
              constexpr Operands at = kOperands[static_cast<int>(unknown)];
              T* const data[] = {in[0].as<T>(), in[1].as<T>(), out[0].as<T>()};
              Convolver<T>(convolution_of<unknown>(in, attrs), unknown, data[at.images], data[at.filters],
                           data[at.results]);
            });
          },
      .work = [](Args in, Args out) -> int64_t {
        // Each element of the images and of the results takes part in several products.
        return 8 * std::min(kLongWork, std::max({in[0].size(), in[1].size(), out[0].size()}));
      },
      .flops =
          [](Args in, Args, const Attrs& attrs) {
            const Convolution c = convolution_of<unknown>(in, attrs);
            return 2.0 * c.pixels() * c.patch() * c.features;
          },
      .gradient = convolution_gradient<unknown>,
  };
}

}  // namespace

std::vector<Op> convolution_ops() {
  return {convolution_op<Unknown::results>("conv2d", {"x", "filters"}),
          convolution_op<Unknown::images>("conv2d_images_like", {"cotangent", "filters", "like"}),
          convolution_op<Unknown::filters>("conv2d_filters_like", {"cotangent", "x", "like"})};
}

}  // namespace tapegrad
