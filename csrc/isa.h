// Which of the compiled instruction sets this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace polyseme {

struct InstructionSet {
  std::string name;
  const Kernels* kernels;
};

// Fastest first. An emulated set comes after the portable one, so it is never the default.
std::vector<InstructionSet> instruction_sets();

}  // namespace polyseme
