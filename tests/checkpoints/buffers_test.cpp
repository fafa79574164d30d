#include "cases.hpp"

namespace gradgate::testing {

TEST(Buffers, AWrongReductionIsCaught) {
  gate_cases(Sandbox(), "buffers.py", against("reduced"),
             {{"reduced", "pass", "buffers (1 tensor)"},
              {"summed", "mismatch buffers", "the buffer `mean` differs from the reference's from step 1"},
              {"unreduced", "mismatch buffers", "ranks 0 and 1 hold different values of the buffer `mean`"}});
}

TEST(SharedFaults, AnOptimizerThatMiscountsIsAWarning) {
  gate_cases(Sandbox(), "buffers.py", buffering,
             {{"primed", "pass", "in both runs, AdamW's own step count is 2 after 1 update"}});
}

}  // namespace gradgate::testing
