// One LSTM layer in both directions, for training: a forward pass that keeps a tape, and the
// backward pass along it. nn/recurrence.py has the same computation in PyTorch.
#pragma once

#include <cstdint>
#include <vector>

#include "matrix.h"
#include "parallel.h"

namespace polyseme {

// Every array has the two directions first. Positions are in the order of reading: all the rows of
// step 0, then those of step 1, and so on. A step has the first few rows of the one before it.
class TapedLayer {
 public:
  struct Shape {
    int dim;
    int cell_dim;  // a multiple of kPanelWidth
    int n_rows;
    std::vector<int> step_starts;  // with the number of positions last
    float cell_clip;               // infinite for none
    float projection_clip;

    std::size_t n_positions() const { return step_starts.back(); }
  };
  struct Weights {
    const float* gates;       // 2 dim x 4 cell_dim
    const float* projection;  // cell_dim x dim
  };
  struct WeightGradients {
    float* gates;
    float* bias;
    float* projection;  // transposed
  };
  // A state or its gradient, by row. A pass updates it in place.
  struct Carried {
    float* cells;
    float* hidden;
  };

  // `fresh` marks the positions before which a row's state is zeroed. Without `records`, memory
  // doesn't grow with the steps, and there can be no backward pass.
  TapedLayer(const Format& format, const GateTape& gates, Shape shape, const bool* fresh,
             bool records, Resources resources);
  TapedLayer(const TapedLayer&) = delete;

  const Shape& shape() const { return shape_; }
  bool can_go_back() const { return records_ && has_run_; }

  void forward(Weights weights, const float* bias, const float* inputs, Carried state,
               float* outputs);
  void backward(Weights weights, const float* output_grads, Carried state_grads, float* input_grads,
                WeightGradients grads) const;

 private:
  struct Tape {
    Buffer<float> joined;  // the input, then the last output
    Buffer<float> gated;
    Buffer<float> unclipped;
    Buffer<std::byte> slopes;  // [step][worker][panel][row]
  };
  class Forward;
  class Backward;

  template <class Pass>
  void run(Pass (&passes)[2], int n_products) const;
  int n_steps() const { return int(shape_.step_starts.size()) - 1; }
  // A worker keeps the same rows throughout, so steps need no barrier.
  Range rows_at(int step, const Worker& worker) const;
  Carried part_of(Carried both, int direction) const;

  const Format& format_;
  const GateTape& gates_;
  Shape shape_;
  std::vector<bool> fresh_;
  bool records_;
  bool has_run_ = false;
  Resources resources_;
  std::vector<Tape> tapes_;
};

}  // namespace polyseme
