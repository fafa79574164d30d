#include "cases.hpp"

namespace gradgate::testing {

TEST(Saved, EachFaultIsNamed) {
  gate_cases(Sandbox(), "saves.py", std::string(saving) + "\nreference: {params: {case: plain}}",
             {{"one_shard", "mismatch saved", "8 of the 16 elements of `0.bias`"},
              {"one_dtensor", "mismatch saved", "has only a part"},
              {"wrong_order", "mismatch saved", "other values than were trained"},
              {"lacks", "mismatch saved", "lacks `2.weight`"},
              {"empty", "mismatch saved", "empty placeholders"},
              {"stale", "mismatch saved", "the weights of step 3"},
              {"initial", "mismatch saved", "the initial weights"},
              {"cut_short", "mismatch saved", "cannot be read"},
              {"nothing", "mismatch saved", "saved nothing"}},
             {"--saved", "final"});
}

}  // namespace gradgate::testing
