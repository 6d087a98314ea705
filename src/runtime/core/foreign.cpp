#include "core/foreign.h"

#include "core/dispatch.h"
#include "core/fork.h"
#include "core/tape.h"

namespace tapegrad {
namespace {

// Never destroyed, as threads may outlast `main`. The lock guards the items' tables too.
struct OpenTraces {
  std::mutex mutex;
  std::vector<ForeignWork*> items;

  static OpenTraces& get() {
    static OpenTraces* instance = [] {
      // A child of fork has none of the threads, one of which may have held the lock.
      in_forked_children([] { instance = new OpenTraces; });
      return new OpenTraces;
    }();
    return *instance;
  }
};

void add_origin(Origins& origins, const void* key, const Origin& origin, bool passes_gradient) {
  passes_gradient &= origin.passes_gradient;
  // A tensor never changes, so only its gradient can go missing.
  if (!origin.variable && !passes_gradient) return;
  const auto [place, is_new] = origins.try_emplace(key, origin);
  Origin& kept = place->second;
  kept.version = std::min(kept.version, origin.version);
  kept.passes_gradient = passes_gradient || (!is_new && kept.passes_gradient);
}

bool is_same_origin(const Origins::value_type& a, const Origins::value_type& b) {
  return a.first == b.first && a.second.version == b.second.version &&
         a.second.passes_gradient == b.second.passes_gradient;
}

}  // namespace

const Origin* Foreign::outdated_origin() const {
  for (const auto& [key, origin] : *origins) {
    const auto [value, version] = origin.variable ? origin.variable->stored() : std::pair(origin.tensor, uint64_t{0});
    if (version != origin.version) return &origin;
    if (!origin.passes_gradient || !result) continue;
    auto tapes = Tape::following({&value, 1});
    for (const auto& tape : Context::current().tapes) tapes.push_back(tape);
    for (const auto& tape : tapes) {
      if (tape->tracks(value) && !tape->tracks(result)) return &origin;
    }
  }
  return nullptr;
}

ForeignWork::ForeignWork() : thread_(Tape::this_thread()), opened_(++birth_clock) {
  OpenTraces& open = OpenTraces::get();
  const std::lock_guard lock(open.mutex);
  open.items.push_back(this);
  ++count_;
}

ForeignWork::~ForeignWork() {
  OpenTraces& open = OpenTraces::get();
  const std::lock_guard lock(open.mutex);
  std::erase(open.items, this);
  --count_;
}

std::shared_ptr<const Origins> ForeignWork::find(const Tensor& tensor) const {
  const auto found = table_.find({tensor.birth(), tensor.id()});
  return found == table_.end() ? nullptr : found->second;
}

std::shared_ptr<const Origins> ForeignWork::origins_of(const Tensor& tensor) const {
  const std::lock_guard lock(OpenTraces::get().mutex);
  return find(tensor);
}

void ForeignWork::include(Origins& origins, const Tensor& input, bool passes_gradient) const {
  if (const auto known = find(input)) {
    for (const auto& [key, origin] : *known) add_origin(origins, key, origin, passes_gradient);
  }
  if (input.birth() < opened_ && is_inexact(input.dtype()) && !input.is_constant()) {
    add_origin(origins, input.id(), {nullptr, 0, input, true}, passes_gradient);
  }
}

void ForeignWork::note_results(TensorSpan inputs, TensorSpan outputs, bool passes_gradient,
                               std::span<const Foreign> within) {
  OpenTraces& open = OpenTraces::get();
  const std::lock_guard lock(open.mutex);
  for (ForeignWork* work : open.items) {
    if (work->thread_ == Tape::this_thread()) continue;
    for (const Tensor& output : outputs) {
      const bool passes = passes_gradient && is_inexact(output.dtype());
      Origins origins;
      for (const Tensor& input : inputs) work->include(origins, input, passes);
      for (const Foreign& each : within) {
        if (!each.is_certain) continue;
        for (const auto& [key, origin] : *each.origins) add_origin(origins, key, origin, passes);
      }
      if (origins.empty()) continue;
      // Most results have the origins of an input, and sharing those keeps a busy thread's table small.
      std::shared_ptr<const Origins> shared;
      for (const Tensor& input : inputs) {
        const auto known = work->find(input);
        if (known && std::ranges::equal(*known, origins, is_same_origin)) shared = known;
      }
      work->table_.try_emplace({output.birth(), output.id()},
                               shared ? shared : std::make_shared<const Origins>(std::move(origins)));
    }
  }
  // No later tensor at one of these addresses has the same key.
  ++birth_clock;
}

void ForeignWork::note_value(const std::shared_ptr<Variable>& variable, uint64_t version, const Tensor& value) {
  bool is_seen = false;
  {
    OpenTraces& open = OpenTraces::get();
    const std::lock_guard lock(open.mutex);
    for (ForeignWork* work : open.items) {
      if (work->thread_ == Tape::this_thread()) continue;
      is_seen = true;
      auto& known = work->table_[{value.birth(), value.id()}];
      Origins origins = known ? *known : Origins();
      add_origin(origins, variable.get(), {variable, version, {}, is_inexact(value.dtype())}, true);
      known = std::make_shared<const Origins>(std::move(origins));
    }
    ++birth_clock;
  }
  if (is_seen && on_use) on_use(variable, version);
}

}  // namespace tapegrad
