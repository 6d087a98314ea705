#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tapegrad {

// From tensors' ids to numbers. Every recorded op looks here for each operand, so it is one array, with no nodes.
class SlotTable {
 public:
  static constexpr int kAbsent = -1;

  int find(const void* id) const { return cells_[position_of(id)].slot; }

  // The id is new.
  void insert(const void* id, int slot) {
    if (2 * ++count_ > cells_.size()) {
      shift_ -= 2;
      for (const Cell& cell : std::exchange(cells_, std::vector<Cell>(4 * cells_.size()))) {
        if (cell.id) cells_[position_of(cell.id)] = cell;
      }
    }
    cells_[position_of(id)] = {id, slot};
  }

 private:
  struct Cell {
    const void* id = nullptr;
    int slot = kAbsent;
  };

  size_t position_of(const void* id) const {
    size_t position = reinterpret_cast<uintptr_t>(id) * uint64_t{0x9e3779b97f4a7c15} >> shift_;
    while (cells_[position].id && cells_[position].id != id) position = (position + 1) & (cells_.size() - 1);
    return position;
  }

  int shift_ = 64 - 5;
  std::vector<Cell> cells_ = std::vector<Cell>(32);
  size_t count_ = 0;
};

}  // namespace tapegrad
